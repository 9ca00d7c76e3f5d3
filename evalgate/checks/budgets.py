"""Checks on what a reply took: calls, time, tokens and money."""

from collections.abc import Callable
from typing import Any

from evalgate.base.records import Turn, total
from evalgate.checks.check import Check, CheckType, Finding, Need, Subject, Ungradable, require_whole_traces
from evalgate.checks.text import a_number

_UNREPORTED = {"tools": "tool calls", "usage": "token usage", "cost": "token usage", None: "latency"}
_UNCOUNTED = "a model call in the trace has no token counts, as when it is cancelled or streams without `include_usage`"


def _a_limit(value: Any) -> float:
    limit = float(a_number(value))
    if limit < 0:
        raise ValueError(f"nothing can stay under {limit:g}. Give a limit of 0 or more")
    return limit


def _budget(
    name: str, help: str, unit: str, needs: Need | None, spent: Callable[[Turn], float | None], **traits: Any
) -> CheckType:
    def test(check: Check, subject: Subject) -> Finding:
        amount = total(map(spent, subject.turns))
        if amount is None:
            if needs:
                require_whole_traces(subject.turns)
            if needs and all(turn.trace for turn in subject.turns):
                raise Ungradable(_UNCOUNTED)
            raise Ungradable(f"the target did not report its {_UNREPORTED[needs]}")
        return Finding(round(amount, 12) <= check.expected, actual=f"{amount:,.6g} {unit}")

    def describe(check: Check) -> str:
        return f"to take at most {check.expected:,.6g} {unit}"

    written_as = float | str | None  # a number, or a template
    return CheckType(
        name,
        help,
        describe,
        test,
        written_as=written_as,
        prepare=_a_limit,
        needs=needs,
        irreversible_finding=False,
        is_limit=True,
        **traits,
    )


def _calls(turn: Turn) -> int | None:
    if turn.tool_calls is None:
        return None
    return len(turn.tool_calls)


def _tokens(turn: Turn) -> int | None:
    return turn.usage.total if turn.usage else None


max_tool_calls = _budget("max_tool_calls", "The most tool calls allowed.", "tool calls", "tools", _calls)
max_latency_s = _budget(
    "max_latency_s", "The most seconds allowed.", "s", None, lambda turn: turn.latency_s, bounds_latency=True
)
max_tokens = _budget("max_tokens", "The most tokens allowed, input and output together.", "tokens", "usage", _tokens)
max_cost_usd = _budget("max_cost_usd", "The highest cost, by `price`.", "USD", "cost", lambda turn: turn.cost_usd)
