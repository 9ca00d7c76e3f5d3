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
from evalgate.base.text import UniqueNames, clip, joined
from evalgate.producers.external.promptfoo_results import Entry

_FROM_FILE = re.compile(r"([^\n{]+?\.\w{1,5}(?::\w+)?): ")  # a label of the path and then the text
_FILE = re.compile(r'"file://([^":]+)')
_LONGEST_DESCRIPTION = 100


class Identity(NamedTuple):
    """What tells a case from the others. It is the same in every run of one config, however that is narrowed."""

    description: str
    variables: str  # a digest
    definition: str  # a digest of the variables, the assertions and their code
    prompt: str  # its label
    provider: str
    twin: int  # its number among the columns that have the same prompt label and provider

    @property
    def test(self) -> tuple[str, str, str]:
        """The part that all the prompts and providers of one test share."""
        return self.description, self.variables, self.definition


Groups = dict[Identity, list[Entry]]


def group_by_identity(entries: Sequence[Entry], placeholders: Mapping[str, str], folder: Path) -> Groups:
    """`placeholders` maps what differs from run to run, such as the folder, to a word that stands for it."""

    @cache
    def words_of_file(reference: str) -> list[bytes]:
        with suppress(OSError, ValueError):
            return (folder / reference).read_bytes().split()
        return []

    def portable(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
        for varying, placeholder in placeholders.items():
            text = text.replace(varying, placeholder)
        return text

    def identity_of(entry: Entry) -> Identity:
        test = entry["testCase"]
        variables = portable(declared_variables(test.get("vars", entry.get("vars"))))
        definition = portable([test.get(key) or None for key in ("assert", "threshold", "options")])
        references = _FILE.findall(json.dumps(test.get("assert"), ensure_ascii=False))
        code = [words_of_file(reference) for reference in references]
        return Identity(
            description=" ".join(str(test.get("description") or "").split()),
            variables=digest_of(variables)[:8],
            definition=digest_of([variables, definition, code])[:16],
            prompt=portable(entry["prompt"].get("label") or ""),
            provider=portable(entry["provider"].get("label") or entry["provider"].get("id") or ""),
            twin=0,
        )

    twin_by_column: dict[Identity, dict[int, int]] = defaultdict(dict)
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.get("testIdx", 0), entry.get("promptIdx", 0))):
        identity = identity_of(entry)
        twins = twin_by_column[identity]
        twin = twins.setdefault(entry.get("promptIdx", 0), len(twins))
        groups[identity._replace(twin=twin)].append(entry)
    return dict(groups)


def declared_variables(variables: Entry | None) -> Entry:
    """A test's variables, without those that promptfoo adds as it runs."""
    return {key: value for key, value in (variables or {}).items() if key != "sessionId" and not key.startswith("_")}


def name_cases(groups: Groups, templates: set[str]) -> dict[str, Identity]:
    """One name for each entry. It says no more than is needed to tell it from the others."""
    variables_by_description = defaultdict(set)
    prompts_by_test = defaultdict(set)
    providers_by_test = defaultdict(set)
    for identity in groups:
        variables_by_description[identity.description].add(identity.variables)
        prompts_by_test[identity.test].add(identity.prompt)
        providers_by_test[identity.test].add(identity.provider)
    prompt_numbers = _number_prompts(groups)

    names = UniqueNames()
    cases = {}
    for identity, entries in groups.items():
        name = clip(identity.description, _LONGEST_DESCRIPTION)
        if not identity.description or len(variables_by_description[identity.description]) > 1:
            name = joined(" ", name, f"#{identity.variables}")
        prompt_name = _prompt_name(identity.prompt, templates) or f"prompt {prompt_numbers[identity.prompt]}"
        column = []
        if len(prompts_by_test[identity.test]) > 1:
            column.append(prompt_name)
        if len(providers_by_test[identity.test]) > 1:
            column.append(identity.provider)
        if column:
            name += f" [{', '.join(column)}]"
        for _ in entries:
            cases[names.take(name)] = identity
    return cases


def _number_prompts(groups: Groups) -> dict[str, int]:
    """Each prompt's position in the config, from 1, by its label."""
    numbers: dict[str, int] = {}
    for identity in sorted(groups, key=lambda identity: groups[identity][0].get("promptIdx", 0)):
        numbers.setdefault(identity.prompt, len(numbers) + 1)
    return numbers


def _prompt_name(label: str, templates: set[str]) -> str | None:
    """A prompt's name or file. None where the label is only the prompt's text."""
    if label in templates:
        return None
    if from_file := _FROM_FILE.match(label):
        return from_file[1]
    if "{{" in label:
        return None
    return label
