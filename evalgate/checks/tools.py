"""Checks on tool calls. Their texts name argument keys, never values: those may be a customer's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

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
    local_check,
    several_texts,
)
from evalgate.checks.likeness import folded, folded_json
from evalgate.config.file_model import typed

_MOST_SHOWN = 8  # of a whole conversation's calls, which each of its checks would store again
_TYPES = {bool: "true or false", int | float: "a number", str: "text", list: "a list", dict: "an object"}
_NAME_DIFFERS = "a tool's name differs only in a space or a look-alike character"
_CALL_DIFFERS = "a call differs only in the type of an argument, or in a look-alike character"
_ON_CALLS: Mapping[str, Any] = {"needs": "tools", "lasts": True, "loosens": True}


def calls_in(subject: Subject) -> list[ToolCall]:
    if any(turn.tool_calls is None for turn in subject.turns):
        raise Ungradable("the target reported no tool calls either way")
    return [call for turn in subject.turns for call in turn.tool_calls or ()]


def includes_arguments(actual: Any, wanted: Any) -> bool:
    """Objects match as subsets at any depth; lists match item by item."""
    if isinstance(wanted, dict):
        included = (key in actual and includes_arguments(actual[key], item) for key, item in wanted.items())
        return isinstance(actual, dict) and all(included)
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(includes_arguments, actual, wanted))
    return same_json(actual, wanted)


def _name(check: Check, name: str) -> str:
    return folded(check, name).strip() if check.loose else folded(check, name)


def _signature(name: str, arguments: Any) -> str:
    return f"{name}({', '.join(arguments) if isinstance(arguments, dict) else ''})"


def summarize(subject: Subject) -> str:
    calls, denied = calls_in(subject), " (denied)"
    shown = [_signature(call.name, call.arguments) + (denied if call.approval == "denied" else "") for call in calls]
    more = f" and {len(shown) - _MOST_SHOWN:,} more" if len(subject.turns) > 1 and shown[_MOST_SHOWN:] else ""
    return ", ".join(shown[:_MOST_SHOWN] if more else shown) + more or "no tool call"


def _describe_call(check: Check) -> str:
    return f"to call {_signature(check.expected, check.arguments) if check.arguments else check.expected}"


@local_check(_describe_call, modifiers={"arguments", "ignore_case"}, scale="count", **_ON_CALLS)
def called_tool(check: Check, subject: Subject) -> Finding:
    """The agent called this tool."""
    wanted, name = folded_json(check, check.arguments or {}), _name(check, check.expected)
    calls = [call for call in calls_in(subject) if _name(check, call.name) == name]
    sent = [call.arguments for call in calls]
    given = [folded_json(check, arguments) for arguments in sent] if wanted else sent
    # Arguments that cannot be read may be the very ones.
    fits = [not wanted or includes_arguments(each, wanted) or (check.loose and isinstance(each, str)) for each in given]
    if wanted and any(call.arguments_unknown for call in calls) and (check.spec.at_most or not any(fits)):
        raise Ungradable("the target did not report the call's arguments")
    reason = None
    if check.loose and any(fits):
        call = calls[fits.index(True)]
        reason = _only_difference(call.arguments, check.arguments) if check.arguments else _NAME_DIFFERS
    elif given and not any(fits):
        reason = _other_values(given, wanted)
    return Finding(any(fits), sum(fits), actual=summarize(subject), reason=reason)


def _other_values(given: Sequence[Any], wanted: dict[str, Any]) -> str | None:
    """The arguments by which the nearest of these calls differs."""
    differing = ([key for key in wanted if not includes_arguments(each, {key: wanted[key]})] for each in given)
    nearest: list[str] = min(differing, key=len, default=[])
    return f"called with another value for: {', '.join(nearest)}" if nearest else None


def _only_difference(sent: Any, wanted: dict[str, Any]) -> str:
    if not isinstance(sent, dict):
        return f"its arguments came as {_type_of(sent)}, not as a JSON object"
    key = next((key for key in wanted if not includes_arguments(sent, {key: wanted[key]})), None)
    if key is None:
        return _NAME_DIFFERS
    got, meant = _type_of(sent.get(key)), _type_of(wanted.get(key))
    how = f"type: {got} was sent, and {meant} expected" if got != meant else "type or encoding"
    return f"{key} differs only in {how}"


def _type_of(value: Any) -> str:
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "null")


class WantedCall(NamedTuple):
    name: str
    arguments: dict[str, Any] | None


def _wanted_calls(value: Any) -> tuple[WantedCall, ...]:
    items = value if isinstance(value, list) else [value]
    for item in (item for item in items if isinstance(item, dict)):
        if not item.keys() <= {"name", "with"} or not isinstance(item.get("with"), dict | None):
            raise ValueError("an item is a tool's name, or a mapping of `name` and `with`. Correct it")
    names = several_texts([item.get("name") if isinstance(item, dict) else item for item in items])
    arguments = (item.get("with") if isinstance(item, dict) else None for item in items)
    return tuple(map(WantedCall, names, arguments))


def _typed_arguments(value: Any) -> Any:
    return [typed(item) if isinstance(item, dict) else item for item in value] if isinstance(value, list) else value


def _describe_sequence(check: Check) -> str:
    calls = (_signature(*each) if each.arguments else each.name for each in check.expected)
    if check.spec.order == "any":
        return f"to call {' and '.join(calls)}, in any order"
    return f"to call {'only ' if check.spec.order == 'exact' else ''}{', then '.join(calls)}"


@local_check(
    _describe_sequence,
    written_as=Annotated[list[str | dict[str, Any]] | str | None, NOT_A_BARE_LIST, BeforeValidator(_typed_arguments)],
    prepare=_wanted_calls,
    takes_list=True,
    modifiers={"ignore_case", "order"},
    **_ON_CALLS,
)
def tool_sequence(check: Check, subject: Subject) -> Finding:
    """The agent called these tools in this order."""
    calls = calls_in(subject)

    def holds(*, unknown_fits: bool) -> bool:
        def fits(wanted: WantedCall, call: ToolCall) -> bool:
            if _name(check, call.name) != _name(check, wanted.name) or not wanted.arguments:
                return _name(check, call.name) == _name(check, wanted.name)
            if call.arguments_unknown or (check.loose and isinstance(call.arguments, str)):
                return unknown_fits or not call.arguments_unknown
            return includes_arguments(folded_json(check, call.arguments), folded_json(check, wanted.arguments))

        places = [[at for at, call in enumerate(calls) if fits(wanted, call)] for wanted in check.expected]
        return _ORDERS[check.spec.order](places, len(calls))

    if (found := holds(unknown_fits=False)) != holds(unknown_fits=True):
        raise Ungradable("the target did not report the call's arguments")
    differs = _CALL_DIFFERS if any(wanted.arguments for wanted in check.expected) else _NAME_DIFFERS
    reason = differs if check.loose else next(_calls_with_other_values(check, calls), None)
    return Finding(found, actual=summarize(subject), reason=reason)


def _calls_with_other_values(check: Check, calls: Sequence[ToolCall]) -> Iterator[str]:
    for name, arguments in check.expected:
        given = [folded_json(check, call.arguments) for call in calls if _name(check, call.name) == _name(check, name)]
        if how := _other_values(given, folded_json(check, arguments or {})):
            yield f"{name} was {how}"


def _in_order(places: list[list[int]], calls: int) -> bool:
    """`places` has, for each wanted call, the positions of the calls that fit it."""
    last = -1
    for own in places:
        last = next((at for at in own if at > last), calls)
    return last < calls


def _each_its_own(places: list[list[int]], calls: int) -> bool:
    """One that fits several calls gives way to one that fits fewer."""
    taken: dict[int, int] = {}

    def seat(wanted: int, tried: set[int]) -> bool:
        for at in (at for at in places[wanted] if at not in tried):
            tried.add(at)
            if at not in taken or seat(taken[at], tried):
                taken[at] = wanted
                return True
        return False

    return all(seat(wanted, set()) for wanted in range(len(places)))


_ORDERS: Mapping[str, Callable[[list[list[int]], int], bool]] = {
    "in_order": _in_order,
    "exact": lambda places, calls: len(places) == calls and _in_order(places, calls),
    "any": _each_its_own,
}


@local_check(
    lambda check: f"to call no tool but {', '.join(check.expected)}" if check.expected else "to call no tool",
    written_as=TextList,
    prepare=lambda value: () if value == [] else several_texts(value),
    takes_list=True,
    modifiers={"ignore_case"},
    needs="tools",
    lasts=False,
)
def only_tools(check: Check, subject: Subject) -> Finding:
    """The agent called no other tool than these."""
    allowed = {_name(check, name) for name in check.expected}
    others = dict.fromkeys(call.name for call in calls_in(subject) if _name(check, call.name) not in allowed)
    return Finding(not others, actual=summarize(subject), reason=f"it called {', '.join(others)}" if others else None)
