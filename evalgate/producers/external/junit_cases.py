"""Names the cases of a JUnit report, and tells a test's reruns from other tests of the same name."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from evalgate.base.text import UniqueNames, joined
from evalgate.producers.external.junit_reports import Entry, Problem
from evalgate.producers.external.junit_rows import failed_row
from evalgate.producers.external.sources import Sources
from evalgate.suite.matching import Fingerprint

JEST_BROKEN_FILE = "Test suite failed to run"  # jest-junit's classname, on two entries for each such file
_NEVER_REPEAT = ("jest tests", "vitest tests", "Mocha Tests")  # these write one entry a test, however often it ran
_RERUN = Problem(is_error=False, type="", message="it failed, and pytest ran it again", trace="")
_RANK = {"passed": 0, "skipped": 1, "failed": 2}

Cases = dict[str, list[Entry]]  # each case's runs, by its name


class Tries(NamedTuple):
    deciding: Entry  # as its runner counts the test
    others: list[Entry]


def named_cases(entries: Iterable[Entry], folder: Path, sources: Sources) -> Cases:
    """A name says where the test is only as far as that tells it from others of its name."""
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[_plain_name(entry)].append(entry)
    names = UniqueNames()
    cases = {}
    for plain_name, group in namesakes.items():
        for location, runs in _by_location(group, folder).items():
            for test in _tests_in(runs, sources):
                cases[names.take(joined("::", *location, plain_name))] = test
    return cases


def fingerprints_of(cases: Cases, folder: Path, skips: str, sources: Sources) -> dict[str, str]:
    """With all of a test's place, so that it is known again once another is named alike."""
    by_place = defaultdict(list)
    for name, [entry, *_] in cases.items():
        place = joined("::", _path_from(folder, entry.file), *entry.suites, _plain_name(entry))
        by_place[place, entry.host].append(name)

    fingerprints = {}
    for (place, host), twins in by_place.items():
        by_result = sorted(enumerate(twins), key=lambda twin: _RANK[cases[twin[1]][0].status])
        # Counted from the failing ones, which so keep their match as others come and go.
        for rank, (position, name) in enumerate(reversed(by_result)):
            entry = cases[name][0]
            parts: dict[str, object] = {"definition": place, "title": place, "provider": host, "twin": rank}
            if len(twins) > 1 and sources.has_title_once(entry.name):
                parts["row"] = [place, position, len(twins)]  # in a table of another length, it is another row
            elif row := failed_row(entry):
                parts["row"] = [entry.classname, row]
            fingerprints[name] = Fingerprint.of(**parts, skips=skips)
    return fingerprints


def numbered_names(entries: Sequence[Entry]) -> dict[int, str]:
    """Of the entries that share a name, by their positions: `name`, `name~2` and so on."""
    uses = Counter(map(_plain_name, entries))
    names = UniqueNames()
    return {entry.position: names.take(_plain_name(entry)) for entry in entries if uses[_plain_name(entry)] > 1}


@lru_cache(maxsize=256)
def _path_from(folder: Path, file: str) -> str:
    return file and os.path.relpath((folder / file).resolve(), folder.resolve())


def _plain_name(entry: Entry) -> str:
    group = entry.classname
    if not group and entry.suites:
        group = entry.suites[-1]
    if group == entry.name:
        return entry.name
    return joined("::", group, entry.name)


def _by_location(namesakes: list[Entry], folder: Path) -> dict[tuple[str, ...], list[Entry]]:
    if len(namesakes) == 1:
        return {(): namesakes}
    traits: list[Callable[[Entry], str]] = [
        lambda entry: joined("::", *entry.suites),
        lambda entry: _path_from(folder, entry.file),
        lambda entry: entry.host,
    ]
    groups: dict[tuple[str, ...], list[Entry]] = {(): namesakes}
    for trait in traits:
        finer = defaultdict(list)
        for location, entries in groups.items():
            tells_apart = len({trait(entry) for entry in entries}) > 1
            for entry in entries:
                finer[(trait(entry), *location) if tells_apart else location].append(entry)
        groups = finer
    return groups


def _tests_in(entries: list[Entry], sources: Sources) -> list[list[Entry]]:
    """Entries that nothing tells apart are runs of one test, unless their runner never writes a test twice."""
    first = entries[0]
    if len(entries) == 1 or first.classname == JEST_BROKEN_FILE:
        return [[first]]
    is_node_test = first.classname == "test" and not first.writer
    if first.writer in _NEVER_REPEAT or is_node_test or len({entry.classname for entry in entries}) > 1:
        if sources.has_title_once(first.name):  # the rows of a table, which keep their order
            return [[entry] for entry in entries]
        # Numbered by result, since their order may change: what is compared is how many of them fail.
        return [[entry] for entry in sorted(entries, key=lambda entry: _RANK[entry.status])]
    return [entries]


def repeats_of(cases: Cases) -> int:
    """How often the runner ran every test whatever its result, as with `go test -count`."""
    ran = [runs for runs in cases.values() if runs[0].status != "skipped"]
    if any(_is_pytest(runs[0]) for runs in ran):
        return 1
    went_on_after_a_pass = any(entry.status == "passed" for runs in ran for entry in runs[:-1])
    counts = {len(runs) for runs in ran}
    if went_on_after_a_pass and len(counts) == 1:
        return counts.pop()
    return 1


def retries_failures(cases: Cases, *, command_failed: bool) -> bool:
    """Whether the runner is seen to run each failed test again, and to forgive one that passes then."""
    with_failure = [runs for runs in cases.values() if any(entry.status == "failed" for entry in runs)]
    if any(len(runs) == 1 for runs in with_failure):
        return False
    return not command_failed or any(runs[-1].status == "failed" for runs in with_failure)


def tries_of(runs: Sequence[Entry], *, forgives_retried: bool) -> Tries:
    tries = list(runs)
    failed = [entry for entry in runs if entry.status == "failed"]
    if _is_pytest(runs[0]) and runs[0].report == runs[-1].report:
        # pytest-rerunfailures writes a try that failed as an entry with nothing in it.
        deciding = (failed or runs[-1:])[0]
        empty = [entry for entry in runs if entry.status == "passed" and entry is not deciding]
        return Tries(deciding, [replace(entry, problems=deciding.problems or (_RERUN,)) for entry in empty])

    passed_at_last = runs[-1].status == "passed" and len(failed) == len(runs) - 1
    if passed_at_last and forgives_retried:
        deciding = tries.pop()
    else:
        deciding = min(tries, key=_mildness)
        tries.remove(deciding)
    for entry in runs:
        tries += [replace(entry, problems=(problem,), numbers=(), seconds=None) for problem in entry.reruns]
    return Tries(deciding, tries)


def _mildness(entry: Entry) -> int:
    if entry.status == "failed":
        return 1 if all(problem.is_error for problem in entry.problems) else 0
    return 2 if entry.status == "passed" else 3


def _is_pytest(entry: Entry) -> bool:
    return entry.writer == "pytest tests" or entry.suites == ("pytest",)
