"""Names promptfoo's cases. A prompt or a model is what is under test, so editing one renames and changes none."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, digest_of
from evalgate.base.text import UniqueNames, clip, joined
from evalgate.suite.matching import CSV_ROW, Fingerprint

Entry = dict[str, Any]  # an entry of promptfoo's results, or a part of one

_FROM_FILE = re.compile(r"([^\n{]+?\.\w{1,5}(?::\w+)?): ")  # a label of the path and then the text
_LEADING_PATH = re.compile(r"[^\n{:]+\.\w{1,5}(?=:|$)")
_FILE = re.compile(r'"file://([^":]+)')
# These assertions are handed all the variables, or read some by convention.
_READS_ANY_VARIABLE = re.compile(r'"file://[^"]+\.(?:py|rb|[cm]?[jt]s)\b|"(?:not-)?(?:context-|webhook)|\bvars\b')
_LONGEST_DESCRIPTION = 100


@frozen
class Place:
    """Where a suite ran. No case's identity depends on it."""

    folder: Path  # promptfoo's working folder
    home: Path  # the folder of evalgate's config
    config: Path  # promptfoo's
    placeholders: Mapping[str, str]  # for each text that differs from run to run, what stands for it

    def portable(self, value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
        for varying, placeholder in self.placeholders.items():
            text = text.replace(varying, placeholder)
        return text

    def prompt_label(self, label: str) -> str:
        """promptfoo labels a file by its path from the working folder."""
        path = _LEADING_PATH.match(label)
        if path and self.folder != self.home and os.path.isfile(self.folder / path[0]):
            label = os.path.relpath(self.folder / path[0], self.home) + label[path.end() :]
        return self.portable(label)


class Identity(NamedTuple):
    """What tells a case from the others. It is the same in every run of one config, however that is narrowed."""

    description: str
    variables: str  # a digest
    definition: str  # a digest of the variables, the assertions and their code
    details: str  # a digest of the other files and functions that grade it
    prompt: str  # its label
    provider: str
    twin: int  # its number among the columns that have the same prompt label and provider

    @property
    def test(self) -> tuple[str, str, str]:
        """The part that all the prompts and providers of one test share."""
        return self.description, self.variables, self.definition


Groups = dict[Identity, list[Entry]]


def mark_of(entry: Entry) -> Entry:
    """What promptfoo_hook.cjs noted on this entry's test. Empty in a suite that it leaves alone."""
    metadata = entry["testCase"].get("metadata") or {}
    return metadata.get("evalgate") or {}


def group_by_identity(entries: Sequence[Entry], place: Place) -> Groups:
    @cache
    def words_of_file(reference: str) -> list[bytes]:
        with suppress(OSError, ValueError):
            return (place.config.parent / reference).read_bytes().split()
        return []

    def words_of_files(value: Any) -> list[list[bytes]]:
        return [words_of_file(reference) for reference in _FILE.findall(json.dumps(value, ensure_ascii=False))]

    def identity_of(entry: Entry) -> Identity:
        test = entry["testCase"]
        variables = place.portable(declared_variables(test.get("vars", entry.get("vars"))))
        definition = place.portable([test.get(key) or None for key in ("assert", "threshold", "options")])
        mark = mark_of(entry)
        functions = [place.portable(code) for code in (mark.get("scoring"), *mark.get("functions", ())) if code]
        files = words_of_files([mark.get("scoring"), _grading_options(test), _graded_variables(test)])
        return Identity(
            description=" ".join(str(test.get("description") or "").split()),
            variables=digest_of(variables)[:8],
            definition=digest_of([variables, definition, words_of_files(test.get("assert"))])[:16],
            details=digest_of([functions, files])[:16],
            prompt=place.prompt_label(entry["prompt"].get("label") or ""),
            provider=place.portable(provider_label(entry)),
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


def provider_label(entry: Entry) -> str:
    return str(entry["provider"].get("label") or entry["provider"].get("id") or "")


def _grading_options(test: Entry) -> list[Any]:
    options = test.get("options") or {}
    return [options.get(key) for key in ("transform", "postprocess", "transformVars", "rubricPrompt")]


def _graded_variables(test: Entry) -> list[Any]:
    """The values of the variables that its assertions may read. The others are only input, as a prompt is."""
    grading = json.dumps([test.get("assert"), _grading_options(test)], ensure_ascii=False)
    reads_any = _READS_ANY_VARIABLE.search(grading)
    variables = declared_variables(test.get("vars"))
    return [variables[name] for name in sorted(variables) if reads_any or _is_in_template(name, grading)]


def _is_in_template(name: str, text: str) -> bool:
    return re.search(rf"\{{[{{%][^}}]*\b{re.escape(name)}\b", text) is not None


def declared_variables(variables: Entry | None) -> Entry:
    """A test's variables, without those that promptfoo adds as it runs."""
    return {key: value for key, value in (variables or {}).items() if key != "sessionId" and not key.startswith("_")}


class NamedCase(NamedTuple):
    identity: Identity
    entry: Entry  # of the first run
    ordinal: int  # among the entries that are alike: repeats, and tests that differ only in what promptfoo masks
    ordinal_in_test: int  # among those that come from the same test of the config


def name_cases(groups: Groups, templates: set[str]) -> dict[str, NamedCase]:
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
        seen: Counter[int | None] = Counter()
        for ordinal, entry in enumerate(entries):
            test = mark_of(entry).get("test")
            cases[names.take(name)] = NamedCase(identity, entry, ordinal, seen[test])
            seen[test] += 1
    return cases


def telling_variables(cases: Mapping[str, NamedCase]) -> dict[str, str]:
    """By name, for the cases that only a digest names: the variables in which the tests differ, the shortest first."""
    variables = {
        name: {key: as_text(value) for key, value in declared_variables(case.entry["testCase"].get("vars")).items()}
        for name, case in cases.items()
    }
    uses = Counter(pair for own in variables.values() for pair in own.items())
    texts = {}
    for name, own in variables.items():
        if f"#{cases[name].identity.variables}" in name:
            telling = [pair for pair in own.items() if uses[pair] < len(cases)] or list(own.items())
            telling.sort(key=lambda pair: len(pair[1]))
            texts[name] = ", ".join(f"{key}: {value}" for key, value in telling)
    return texts


def fingerprints_of(cases: Mapping[str, NamedCase], config: Entry, place: Place) -> dict[str, str]:
    """By the cases' names. `defaultTest` is no part of them, since it may hold the prompt that is under test."""
    defaults = config.get("defaultTest")
    if not isinstance(defaults, dict):
        defaults = {}
    default_variables, default_assertions = defaults.get("vars") or {}, defaults.get("assert") or ()
    variables_by_description = defaultdict(set)
    for case in cases.values():
        variables_by_description[case.identity.description].add(case.identity.variables)

    fingerprints = {}
    for name, (identity, entry, ordinal, _) in cases.items():
        test = entry["testCase"]
        variables = declared_variables(test.get("vars"))
        own_variables = {key: value for key, value in variables.items() if value != default_variables.get(key)}
        own_assertions = [assertion for assertion in test.get("assert") or () if assertion not in default_assertions]
        title = ["" if CSV_ROW.fullmatch(identity.description) else identity.description]
        if not title[0] or len(variables_by_description[identity.description]) > 1:
            title.append(place.portable(own_variables))
        fingerprints[name] = Fingerprint.of(
            definition=place.portable([own_variables, own_assertions]),
            title=title,
            prompt=_prompt_name(identity.prompt, set()) or identity.prompt,
            provider=identity.provider,
            twin=[identity.twin, ordinal],
        )
    return fingerprints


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
