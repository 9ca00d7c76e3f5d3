"""Checks on tool calls. Their texts name argument keys, never values: those may be a customer's."""

from collections.abc import Mapping
from typing import Any

from evalgate.base.json_values import same_json
from evalgate.base.records import ToolCall
from evalgate.checks.check import TAKES_LIST, Check, Finding, Subject, Ungradable, local_check
from evalgate.checks.likeness import folded, folded_json

_MOST_SHOWN = 8  # of a whole conversation's calls, which each of its checks would store again
_TYPES = {bool: "true or false", int | float: "a number", str: "text", list: "a list", dict: "an object"}
_NAME_DIFFERS = "a tool's name differs only in a space or a look-alike character"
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
        differing = ([key for key in wanted if not includes_arguments(each, {key: wanted[key]})] for each in given)
        nearest = min(differing, key=len)
        reason = f"called with another value for: {', '.join(nearest)}"
    return Finding(any(fits), sum(fits), actual=summarize(subject), reason=reason)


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


@local_check(
    lambda check: f"to call {', then '.join(check.expected)}", modifiers={"ignore_case"}, **_ON_CALLS, **TAKES_LIST
)
def tool_sequence(check: Check, subject: Subject) -> Finding:
    """The agent called these tools in this order."""
    remaining = (_name(check, call.name) for call in calls_in(subject))
    holds = all(_name(check, name) in remaining for name in check.expected)
    return Finding(holds, actual=summarize(subject), reason=_NAME_DIFFERS if check.loose else None)
