"""Calls and tokens that came in no turn's trace. They prove nothing of a turn, but may be its own."""

from collections.abc import Sequence

from evalgate.base.records import Turn, Usage, total

CARRY_CONTEXT = (
    "Carry the trace context with each job: take `contextvars.copy_context()` where the job is made, and have its "
    "thread or worker `run` it in that"
)


def with_strays_as_own(turns: Sequence[Turn], index: int) -> list[Turn] | None:
    """The conversation, had the turn with this index made them all. None if there are none."""
    trace = turns[0].trace if turns else None
    if trace is None or not (trace.stray_calls or trace.stray_usage) or index >= len(turns):
        return None
    turn = turns[index]
    if turn.tool_calls is not None:
        turn = turn.model_copy(update={"tool_calls": turn.tool_calls + trace.stray_calls})
    if turn.usage and trace.stray_usage:
        usage = Usage(
            input_tokens=(turn.usage.input_tokens or 0) + (trace.stray_usage.input_tokens or 0),
            output_tokens=(turn.usage.output_tokens or 0) + (trace.stray_usage.output_tokens or 0),
        )
        turn = turn.model_copy(update={"usage": usage, "cost_usd": total([turn.cost_usd, trace.stray_cost_usd])})
    return [*turns[:index], turn, *turns[index + 1 :]]
