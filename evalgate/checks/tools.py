"""Checks on tool calls. Their texts name argument keys, never values: those may be a customer's."""

from typing import Any

from evalgate.base.json_values import same_json
from evalgate.base.records import ToolCall
from evalgate.checks.check import TAKES_LIST, Check, Finding, Subject, Ungradable, local_check
from evalgate.checks.text import folded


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


def _signature(name: str, arguments: Any) -> str:
    return f"{name}({', '.join(arguments) if isinstance(arguments, dict) else ''})"


def summarize(calls: list[ToolCall]) -> str:
    denied = " (denied)"
    shown = (_signature(call.name, call.arguments) + (denied if call.approval == "denied" else "") for call in calls)
    return ", ".join(shown) or "no tool call"


def _describe_call(check: Check) -> str:
    return f"to call {_signature(check.expected, check.arguments) if check.arguments else check.expected}"


@local_check(_describe_call, modifiers={"arguments", "ignore_case"}, scale="count", needs="tools")
def called_tool(check: Check, subject: Subject) -> Finding:
    """The agent called this tool."""
    calls = calls_in(subject)
    wanted = folded(check, check.arguments or {})
    name = folded(check, check.expected)
    given = [folded(check, call.arguments) for call in calls if folded(check, call.name) == name]
    times = sum(not wanted or includes_arguments(arguments, wanted) for arguments in given)
    reason = None
    if given and not times:
        differing = ([key for key in wanted if not includes_arguments(each, {key: wanted[key]})] for each in given)
        nearest = min(differing, key=len)
        reason = f"called with another value for: {', '.join(nearest)}"
    return Finding(times > 0, times, actual=summarize(calls), reason=reason)


@local_check(
    lambda check: f"to call {', then '.join(check.expected)}", modifiers={"ignore_case"}, needs="tools", **TAKES_LIST
)
def tool_sequence(check: Check, subject: Subject) -> Finding:
    """The agent called these tools in this order."""
    calls = calls_in(subject)
    remaining = (folded(check, call.name) for call in calls)
    return Finding(all(folded(check, name) in remaining for name in check.expected), actual=summarize(calls))
