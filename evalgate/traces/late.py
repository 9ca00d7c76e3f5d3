"""What spans add to a turn that was already graded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from evalgate.base import limits
from evalgate.base.frozen import frozen
from evalgate.base.records import Step, ToolCall, Turn, Usage
from evalgate.checks.strays import CARRY_CONTEXT
from evalgate.config.file_model import Price
from evalgate.targets.usage import cost_of
from evalgate.traces.calls import merged
from evalgate.traces.operations import Operation
from evalgate.traces.reader import read_trace, sum_traced_usage
from evalgate.traces.tree import Tree

_STRAYS = f"Some calls came in no turn's trace, so what each case called and took is uncertain. {CARRY_CONTEXT}."
_MOST_WHOLE_STRAYS = 20  # each case that they may belong to stores them again


@frozen
class LateEvidence:
    calls: tuple[ToolCall, ...]
    steps: tuple[Step, ...] = ()
    context: list[dict[str, Any]] | None = None
    usage: Usage | None = None


def late_evidence(operations: Iterable[Operation]) -> LateEvidence:
    """Such spans are a piece of a trace, so no rule for a whole one applies."""
    evidence = read_trace(Tree(operations), "", Turn(message=""))
    steps = tuple(step.model_copy(update={"start_s": None}) for step in evidence.steps)
    usage = sum_traced_usage([step.usage for step in steps if step.usage])
    return LateEvidence(evidence.calls, steps, evidence.context, usage)


def with_late_evidence(turn: Turn, late: LateEvidence) -> Turn:
    if turn.trace is None:
        return turn
    calls = merged(turn.seen_calls, late.calls, share_ids=True)
    trace = turn.trace.model_copy(update={"steps": (*turn.trace.steps, *late.steps)})
    if trace.gap:
        return turn.model_copy(update={"trace": trace.model_copy(update={"seen_calls": calls})})
    changes: dict[str, Any] = {"trace": trace, "tool_calls": calls}
    if late.usage:
        changes["usage"] = sum_traced_usage([turn.usage, late.usage])
    if late.context and isinstance(turn.context, list | None):
        changes["context"] = [*(turn.context or ()), *late.context]
    return turn.model_copy(update=changes)


def with_strays(turn: Turn, calls: Sequence[ToolCall], usage: Usage | None, price: Price | None) -> Turn:
    """`turn` is the first of a conversation that may have made these calls and taken these tokens."""
    if turn.trace is None:
        return turn
    usage = sum_traced_usage([part for part in (turn.trace.stray_usage, usage) if part])
    strays = {
        "stray_calls": _abridged([*turn.trace.stray_calls, *calls]),
        "stray_usage": usage,
        "stray_cost_usd": cost_of(usage, price),
    }
    warnings = tuple(dict.fromkeys([*turn.warnings, _STRAYS]))
    return turn.model_copy(update={"trace": turn.trace.model_copy(update=strays), "warnings": warnings})


def _abridged(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """The first ones whole, and the others by name."""
    kept = list(calls[:_MOST_WHOLE_STRAYS])
    for name, count in Counter(call.name for call in calls[_MOST_WHOLE_STRAYS:]).items():
        kept += [ToolCall(name=name, arguments_unknown=True)] * min(count, limits.STRAY_CALLS)
    return tuple(kept)
