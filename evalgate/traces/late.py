"""What spans add to a turn that was already graded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evalgate.base.records import Step, ToolCall, Turn, Usage
from evalgate.traces.calls import merged
from evalgate.traces.operations import Operation
from evalgate.traces.reader import read_trace, sum_traced_usage
from evalgate.traces.tree import Tree


@dataclass(frozen=True)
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
