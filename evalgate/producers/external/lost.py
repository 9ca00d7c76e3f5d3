"""Tells the tests that a run lost from those that the team removed or skipped."""

import re
from collections.abc import Mapping

from evalgate.producers.external.sources import possible_titles
from evalgate.producers.external.tool import Results, Tool
from evalgate.suite.matching import Fingerprint, KnownCase
from evalgate.suite.types import Case

_TWIN = re.compile(r"~\d+$")


def lost_tests(
    on_baseline: Mapping[str, KnownCase], here: Mapping[str, Case], results: Results, tool: Tool
) -> dict[str, str]:
    """Why each did not run, by its name."""
    # A test gets its suite's name before its own once another is named alike, and loses it with that one.
    names_here = set(here)
    for name in here:
        names_here.update(name.split("::", outer)[-1] for outer in range(1, name.count("::") + 1))
    places_here = {Fingerprint.read(case.fingerprint).definition for case in here.values() if case.fingerprint}
    skips_here = {Fingerprint.read(case.fingerprint).skips for case in here.values()}

    skipped, absent, unreported = {}, {}, {}
    gaps = results.gaps
    for name, before in on_baseline.items():
        is_here = _TWIN.sub("", name) in names_here or Fingerprint.read(before.fingerprint).definition in places_here
        if name in results.skipped and name in here:
            if _definition_of(here[name]) == _definition_of(before):
                skipped[name] = gaps.get(name, "it was skipped, though the test has not changed")
        elif not is_here:
            starts = [start for start in gaps if f"{name}[".startswith(start) and start not in here]
            if starts:
                absent[name] = gaps[max(starts, key=len)]
            has_same_skips = Fingerprint.read(before.fingerprint).skips in skips_here
            if has_same_skips and not results.unreported_titles.isdisjoint(possible_titles(name)):
                unreported[name] = "its file holds it, but the report lacks it"
    if absent:
        for name in tool.removed_among(list(absent), list(here)):
            del absent[name]
    return skipped | unreported | absent


def _definition_of(case: Case | KnownCase) -> tuple[str | None, ...]:
    """It changes when the team skips the test."""
    return case.digest, case.details, Fingerprint.read(case.fingerprint).skips
