"""Which arguments of a tool call differ, with both values. Those may be a customer's, so no comment shows them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from evalgate.base.json_values import same_json
from evalgate.base.records import CheckResult, ToolCall
from evalgate.checks.tools import includes_arguments

_ABSENT = object()
_SIGNATURE = re.compile(r"(\S+?)\([^)]*\)")  # as a check's `expected` names a call that it wants with arguments


class Difference(NamedTuple):
    argument: str
    path: str  # such as "seats[0].row"
    before: str  # on the other side, or what was expected
    now: str


def differing_arguments(before: Any, now: Any, *, only_named: bool = False) -> list[Difference]:
    """With `only_named`, what `before` does not name may be anything, as in a check's `with`."""
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return []
    found = []
    for key in before if only_named else before | now:
        for path, one, other in _leaves(key, before.get(key, _ABSENT), now.get(key, _ABSENT), only_named):
            found.append(Difference(key, path, _written(one), _written(other)))
    return found


def _leaves(path: str, before: Any, now: Any, only_named: bool) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before if only_named else before | now:
            yield from _leaves(f"{path}.{key}", before.get(key, _ABSENT), now.get(key, _ABSENT), only_named)
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, (one, other) in enumerate(zip(before, now, strict=True)):
            yield from _leaves(f"{path}[{index}]", one, other, only_named)
    elif before is _ABSENT or now is _ABSENT or not same_json(before, now):
        yield path, before, now


def _written(value: Any) -> str:
    if value is _ABSENT:
        return "(not given)"
    return json.dumps(value, ensure_ascii=False)


def wrong_arguments(check: CheckResult, calls: Sequence[ToolCall]) -> list[Difference]:
    """How the nearest call differs from the one that a failed check wanted. Empty if it failed for another reason."""
    if check.passed is not False or check.negated or not isinstance(check.expected_arguments, dict | list):
        return []
    wanted_calls = check.expected_arguments
    if isinstance(wanted_calls, dict):
        wanted_calls = [wanted_calls]
    for name, wanted in zip(_SIGNATURE.findall(check.expected), filter(None, wanted_calls), strict=False):
        sent = [call.arguments for call in calls if call.name.casefold() == name.casefold()]
        if not sent or any(includes_arguments(arguments, wanted) for arguments in sent):
            continue
        candidates = [differing_arguments(wanted, arguments, only_named=True) for arguments in sent]
        nearest: list[Difference] = min(filter(None, candidates), key=len, default=[])
        # The check may ignore case, so only the arguments that it names count.
        named = (check.reason or "").rpartition(": ")[2].split(", ")
        if differences := [difference for difference in nearest if difference.argument in named]:
            return differences
    return []
