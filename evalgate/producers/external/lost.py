"""Tells the tests that a run lost from those that the team removed or skipped."""

import re
from collections.abc import Mapping

from evalgate.producers.external.tool import Tool

_TWIN = re.compile(r"~\d+$")


def lost_tests(
    on_baseline: Mapping[str, str], here: Mapping[str, str], gaps: Mapping[str, str], tool: Tool
) -> dict[str, str]:
    """Why each did not run, by its name. Both sides give each test's digest by its name."""
    # A test gets its suite's name before its own once another is named alike.
    names_here = set(here)
    for name in here:
        names_here.update(name.split("::", outer)[-1] for outer in range(1, name.count("::") + 1))

    skipped, absent = {}, {}
    for name, digest in on_baseline.items():
        if name in gaps and here.get(name) == digest:  # so no edit of the test skips it
            skipped[name] = gaps[name]
        elif _TWIN.sub("", name) not in names_here:
            starts = [start for start in gaps if name.startswith(start) and start not in here]
            if starts:
                absent[name] = gaps[max(starts, key=len)]
    if absent:
        for name in tool.removed_among(list(absent), list(here)):
            del absent[name]
    return skipped | absent
