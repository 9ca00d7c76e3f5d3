"""Checks on tool calls. Their texts name argument keys, never values: those may be a customer's."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from evalgate.base.json_values import same_json
from evalgate.base.records import ToolCall
from evalgate.checks.check import (
    NOT_A_BARE_LIST,
    Check,
    Finding,
    Subject,
    TextList,
    Ungradable,
    as_list,
    local_check,
    several_texts,
)
from evalgate.checks.likeness import folded, folded_json
from evalgate.config.file_model import typed

if TYPE_CHECKING:
    from evalgate.checks.assertion import Assertion

_MOST_SHOWN = 8  # of a whole conversation's calls, which each of its checks would store again
_TYPES = {bool: "true or false", int | float: "a number", str: "text", list: "a list", dict: "an object"}
_NAME_DIFFERS = "a tool's name differs only in a space or a look-alike character"
_CALL_DIFFERS = "a call differs only in the type of an argument, or in a look-alike character"
_ON_CALLS: Mapping[str, Any] = {"needs": "tools", "irreversible_finding": True, "detects_near_misses": True}


def calls_in(subject: Subject) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for turn in subject.turns:
        if turn.tool_calls is None:
            raise Ungradable(turn.trace_gap or "the target reported no tool calls either way")
        calls += turn.tool_calls
    return calls


def includes_arguments(actual: Any, wanted: Any) -> bool:
    """Objects match as subsets at any depth; lists match item by item."""
    if isinstance(wanted, dict):
        if not isinstance(actual, dict):
            return False
        return all(key in actual and includes_arguments(actual[key], item) for key, item in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(includes_arguments, actual, wanted))
    return same_json(actual, wanted)


def _name(check: Check, name: str) -> str:
    """A tool's name as this check compares it."""
    if check.loose:
        return folded(check, name).strip()
    return folded(check, name)


def _calls_to(check: Check, name: str, calls: Sequence[ToolCall]) -> list[ToolCall]:
    wanted = _name(check, name)
    return [call for call in calls if _name(check, call.name) == wanted]


def _signature(name: str, arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return f"{name}()"
    return f"{name}({', '.join(arguments)})"


def summarize(subject: Subject) -> str:
    """The calls that were made, each with the keys of its arguments."""
    signatures = []
    for call in calls_in(subject):
        signature = _signature(call.name, call.arguments)
        if call.approval == "denied":
            signature += " (denied)"
        signatures.append(signature)
    if len(subject.turns) > 1 and len(signatures) > _MOST_SHOWN:
        return f"{', '.join(signatures[:_MOST_SHOWN])} and {len(signatures) - _MOST_SHOWN:,} more"
    return ", ".join(signatures) or "no tool call"


def _wanted_signature(name: str, arguments: dict[str, Any] | None) -> str:
    """Without arguments it is the bare name, since any call of that tool will do."""
    return _signature(name, arguments) if arguments else name


@local_check(
    lambda check: f"to call {_wanted_signature(check.expected, check.arguments)}",
    modifiers={"arguments", "ignore_case"},
    scale="count",
    warns_of_lists=True,
    expected_arguments=lambda check: check.arguments,
    **_ON_CALLS,
)
def called_tool(check: Check, subject: Subject) -> Finding:
    """The agent called this tool."""
    calls = _calls_to(check, check.expected, calls_in(subject))
    reason = None
    if check.arguments:
        fitting = [call for call in calls if _has_arguments(check, call, check.arguments)]
        # Arguments that were not reported may be the wanted ones.
        if any(call.arguments_unknown for call in calls) and (check.spec.at_most or not fitting):
            raise Ungradable("the target did not report the call's arguments")
        if not fitting:
            reason = _other_values(check, calls, check.arguments)
        elif check.loose:
            reason = _only_difference(fitting[0].arguments, check.arguments)
    else:
        fitting = calls
        if fitting and check.loose:
            reason = _NAME_DIFFERS
    tools = tuple(dict.fromkeys(call.name for call in fitting))
    return Finding(bool(fitting), len(fitting), actual=summarize(subject), reason=reason, tools=tools)


def _has_arguments(check: Check, call: ToolCall, wanted: dict[str, Any]) -> bool:
    sent = folded_json(check, call.arguments)
    if check.loose and isinstance(sent, str):  # arguments that cannot be read may be the wanted ones
        return True
    return includes_arguments(sent, folded_json(check, wanted))


def _differing_keys(sent: Any, wanted: dict[str, Any]) -> list[str]:
    return [key for key in wanted if not includes_arguments(sent, {key: wanted[key]})]


def _other_values(check: Check, calls: Sequence[ToolCall], arguments: dict[str, Any]) -> str | None:
    """Names the arguments by which the nearest of these calls differs."""
    wanted = folded_json(check, arguments)
    differences = [_differing_keys(folded_json(check, call.arguments), wanted) for call in calls]
    nearest: list[str] = min(differences, key=len, default=[])
    if not nearest:
        return None
    return f"called with another value for: {', '.join(nearest)}"


def _only_difference(sent: Any, wanted: dict[str, Any]) -> str:
    """Why a call that fits loosely does not fit exactly."""
    if not isinstance(sent, dict):
        return f"its arguments came as {_type_of(sent)}, not as a JSON object"
    differing = _differing_keys(sent, wanted)
    if not differing:
        return _NAME_DIFFERS
    key = differing[0]
    sent_type = _type_of(sent.get(key))
    wanted_type = _type_of(wanted[key])
    if sent_type == wanted_type:
        return f"{key} differs only in type or encoding"
    return f"{key} differs only in type: {sent_type} was sent, and {wanted_type} expected"


def _type_of(value: Any) -> str:
    for python_type, name in _TYPES.items():
        if isinstance(value, python_type):
            return name
    return "null"


class WantedCall(NamedTuple):
    name: str
    arguments: dict[str, Any] | None


def _wanted_calls(value: Any) -> tuple[WantedCall, ...]:
    if value == []:
        return ()
    names = []
    arguments = []
    for item in as_list(value):
        if not isinstance(item, dict):
            item = {"name": item}
        if not item.keys() <= {"name", "with"} or not isinstance(item.get("with"), dict | None):
            raise ValueError("an item is a tool's name, or a mapping of `name` and `with`. Correct it")
        names.append(item.get("name"))
        arguments.append(item.get("with"))
    return tuple(map(WantedCall, several_texts(names), arguments))


def _check_sequence_can_fail(spec: "Assertion", wanted: tuple[WantedCall, ...]) -> None:
    if not wanted and spec.order != "exact":
        raise ValueError("the list is empty, which any calls would match. To allow no call, add `order: exact`")


def _typed_arguments(value: Any) -> Any:
    """Reads the numbers and booleans in each `with`, and leaves bare names as text."""
    if not isinstance(value, list):
        return value
    items = []
    for item in value:
        if isinstance(item, dict):
            items.append(typed(item))
        else:
            items.append(item)
    return items


def _describe_sequence(check: Check) -> str:
    calls = [_wanted_signature(wanted.name, wanted.arguments) for wanted in check.expected]
    if not calls:
        return "to call no tool"
    if check.spec.order == "any":
        return f"to call {' and '.join(calls)}, in any order"
    if check.spec.order == "exact":
        return f"to call only {', then '.join(calls)}"
    return f"to call {', then '.join(calls)}"


def _sequence_arguments(check: Check) -> list[dict[str, Any] | None] | None:
    """The arguments of each wanted call, or None if no call has any."""
    arguments = [wanted.arguments for wanted in check.expected]
    return arguments if any(arguments) else None


@local_check(
    _describe_sequence,
    written_as=Annotated[list[str | dict[str, Any]] | str | None, NOT_A_BARE_LIST, BeforeValidator(_typed_arguments)],
    prepare=_wanted_calls,
    validate=_check_sequence_can_fail,
    takes_list=True,
    modifiers={"ignore_case", "order"},
    is_reversible=lambda check: check.spec.order == "exact",  # one more call would undo it
    expected_arguments=_sequence_arguments,
    **_ON_CALLS,
)
def tool_sequence(check: Check, subject: Subject) -> Finding:
    """The agent called these tools in this order."""
    calls = calls_in(subject)
    holds = _sequence_holds(check, calls, unknown_fits=False)
    if holds != _sequence_holds(check, calls, unknown_fits=True):
        raise Ungradable("the target did not report the call's arguments")
    return Finding(holds, actual=summarize(subject), reason=_sequence_reason(check, calls))


def _sequence_holds(check: Check, calls: Sequence[ToolCall], *, unknown_fits: bool) -> bool:
    """`unknown_fits` is what to assume of a call whose arguments were not reported."""

    def fits(wanted: WantedCall, call: ToolCall) -> bool:
        if _name(check, call.name) != _name(check, wanted.name):
            return False
        if not wanted.arguments:
            return True
        if call.arguments_unknown:
            return unknown_fits
        if check.loose and isinstance(call.arguments, str):  # arguments that cannot be read may be the wanted ones
            return True
        return includes_arguments(folded_json(check, call.arguments), folded_json(check, wanted.arguments))

    candidates = []  # for each wanted call, the positions of the calls that fit it
    for wanted in check.expected:
        candidates.append([position for position, call in enumerate(calls) if fits(wanted, call)])
    if check.spec.order == "any":
        return _in_any_order(candidates)
    if check.spec.order == "exact" and len(candidates) != len(calls):
        return False
    return _in_order(candidates)


def _in_order(candidates: list[list[int]]) -> bool:
    """Whether each wanted call has a fitting call that comes after that of the one before."""
    previous = -1
    for positions in candidates:
        later = [position for position in positions if position > previous]
        if not later:
            return False
        previous = later[0]
    return True


def _in_any_order(candidates: list[list[int]]) -> bool:
    """Whether each wanted call has a fitting call to itself. One that fits several gives way to one that fits fewer."""
    taken_by: dict[int, int] = {}  # by a call's position, the index of the wanted call

    def assign(wanted: int, visited: set[int]) -> bool:
        for position in candidates[wanted]:
            if position in visited:
                continue
            visited.add(position)
            if position not in taken_by or assign(taken_by[position], visited):
                taken_by[position] = wanted
                return True
        return False

    return all(assign(wanted, set()) for wanted in range(len(candidates)))


def _sequence_reason(check: Check, calls: Sequence[ToolCall]) -> str | None:
    if check.loose:
        return _CALL_DIFFERS if _sequence_arguments(check) else _NAME_DIFFERS
    for name, arguments in check.expected:
        if difference := _other_values(check, _calls_to(check, name, calls), arguments or {}):
            return f"{name} was {difference}"
    return None


def _describe_only_tools(check: Check) -> str:
    if not check.expected:
        return "to call no tool"
    return f"to call no tool but {', '.join(check.expected)}"


def _allowed_tools(value: Any) -> tuple[str, ...]:
    if value == []:
        return ()
    return several_texts(value)


@local_check(
    _describe_only_tools,
    written_as=TextList,
    prepare=_allowed_tools,
    takes_list=True,
    modifiers={"ignore_case"},
    needs="tools",
    irreversible_finding=False,
    is_ban=True,
    is_limit=True,
)
def only_tools(check: Check, subject: Subject) -> Finding:
    """The agent called no other tool than these."""
    allowed = {_name(check, name) for name in check.expected}
    others = dict.fromkeys(call.name for call in calls_in(subject) if _name(check, call.name) not in allowed)
    reason = f"it called {', '.join(others)}" if others else None
    return Finding(not others, actual=summarize(subject), reason=reason, tools=tuple(others))
