"""Names promptfoo's cases. A prompt or a model is what is under test, so editing one renames and changes none."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.json_values import digest_of
from evalgate.base.text import clip, joined
from evalgate.harnesses.promptfoo_results import Entry
from evalgate.harnesses.tool import distinct

_FROM_FILE = re.compile(r"([^\n{]+?\.\w{1,5}(?::\w+)?): ")  # a label of the path and then the text
_FILE = re.compile(r'"file://([^":]+)')
_LONGEST_DESCRIPTION = 100


class Identity(NamedTuple):
    """The same in every run of one config, however it is narrowed."""

    description: str
    variables: str  # this and the next are digests
    definition: str
    prompt: str  # its label
    provider: str
    twin: int  # among the columns that have the same label and provider


def by_identity(entries: Sequence[Entry], places: Mapping[str, str], folder: Path) -> dict[Identity, list[Entry]]:
    """`places` maps what differs from run to run, such as the folder, to a word that stands for it."""

    @cache
    def code_of(reference: str) -> list[bytes]:
        with suppress(OSError, ValueError):
            return (folder / reference).read_bytes().split()
        return []

    def portable(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
        for place, word in places.items():
            text = text.replace(place, word)
        return text

    columns: dict[Identity, dict[int, int]] = defaultdict(dict)
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.get("testIdx", 0), entry.get("promptIdx", 0))):
        test, provider = entry["testCase"], entry["provider"].get("label") or entry["provider"].get("id") or ""
        variables = portable(own_variables(test.get("vars", entry.get("vars"))))
        definition = portable([test.get(key) or None for key in ("assert", "threshold", "options")])
        code = [code_of(each) for each in _FILE.findall(json.dumps(test.get("assert"), ensure_ascii=False))]
        description, prompt = " ".join(str(test.get("description") or "").split()), entry["prompt"].get("label") or ""
        digests = digest_of(variables)[:8], digest_of([variables, definition, code])[:16]
        alike = Identity(description, *digests, portable(prompt), portable(provider), 0)
        twin = columns[alike].setdefault(entry.get("promptIdx", 0), len(columns[alike]))
        groups[alike._replace(twin=twin)].append(entry)
    return dict(groups)


def own_variables(variables: Entry | None) -> Entry:
    """Without those that promptfoo adds as it runs."""
    return {key: value for key, value in (variables or {}).items() if key != "sessionId" and not key.startswith("_")}


def named(groups: Mapping[Identity, Sequence[Entry]], templates: set[str]) -> dict[str, Identity]:
    """One name for each entry. It says no more than is needed to tell it from the others."""
    tests, prompts, providers = defaultdict(set), defaultdict(set), defaultdict(set)
    for each in groups:
        tests[each.description].add(each.variables)
        prompts[each[:3]].add(each.prompt)
        providers[each[:3]].add(each.provider)
    in_order = sorted(groups, key=lambda each: groups[each][0].get("promptIdx", 0))
    numbers = {label: number for number, label in enumerate(dict.fromkeys(each.prompt for each in in_order), 1)}
    names: list[tuple[str, Identity]] = []
    for each, entries in groups.items():
        plain = each.description and len(tests[each.description]) == 1
        test = joined(" ", clip(each.description, _LONGEST_DESCRIPTION), None if plain else f"#{each.variables}")
        prompt = _prompt_name(each.prompt, templates) or f"prompt {numbers[each.prompt]}"
        column = [prompt] * (len(prompts[each[:3]]) > 1) + [each.provider] * (len(providers[each[:3]]) > 1)
        names += [(f"{test} [{', '.join(column)}]" if column else test, each)] * len(entries)
    return dict(zip(distinct(name for name, _ in names), (each for _, each in names), strict=True))


def _prompt_name(label: str, templates: set[str]) -> str | None:
    """Null where the label is only the prompt's own text."""
    if label in templates:
        return None
    if found := _FROM_FILE.match(label):
        return found[1]
    return None if "{{" in label else label
