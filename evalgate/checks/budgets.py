"""Checks on what a reply took: calls, time, tokens and money."""

from collections.abc import Callable
from typing import Any, Literal

from evalgate.checks.finding import Finding, Kind, Subject, Ungradable
from evalgate.checks.spec import Check
from evalgate.checks.text import a_number
from evalgate.model import Turn
from evalgate.values import total


def _a_limit(value: Any) -> float:
    limit = float(a_number(value))
    if limit < 0:
        raise ValueError(f"nothing can stay under {limit:g}. Give a limit of 0 or more")
    return limit


def _budget(
    what: str,
    unit: str,
    spent: Callable[[Turn], float | None],
    needs: Literal["tools", "usage", "cost"] | None,
) -> Kind:
    def test(check: Check, subject: Subject) -> Finding:
        amount = total(map(spent, subject.turns))
        if amount is None:
            raise Ungradable(f"the target did not report its {what}")
        return Finding(round(amount, 12) <= check.expected, actual=f"{amount:,.6g} {unit}")

    return Kind(_a_limit, lambda check: f"to take at most {check.expected:,.6g} {unit}", test, needs)


KINDS = {
    "max_tool_calls": _budget(
        "tool calls",
        "tool calls",
        lambda turn: None if turn.tool_calls is None else len(turn.tool_calls),
        "tools",
    ),
    "max_latency_s": _budget("latency", "s", lambda turn: turn.latency_s, None),
    "max_tokens": _budget("token usage", "tokens", lambda turn: turn.usage.total if turn.usage else None, "usage"),
    "max_cost_usd": _budget("token usage", "USD", lambda turn: turn.cost_usd, "cost"),
}
