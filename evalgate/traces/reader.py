"""The one reader from a trace's spans to a turn's evidence, and the one rule for when they are enough."""

from collections.abc import Iterable, Sequence
from typing import Any

from evalgate.base.frozen import frozen
from evalgate.base.json_values import same_json
from evalgate.base.records import Step, ToolCall, Trace, Turn, Usage
from evalgate.base.text import listed
from evalgate.targets.usage import sum_usage
from evalgate.traces.calls import TracedCall, calls_in, is_same_call, merged
from evalgate.traces.child import recorder
from evalgate.traces.operations import Operation, decoded
from evalgate.traces.tree import Tree

NO_TRACE = "no span of the turn's trace arrived"
NO_MODEL_CALL = "the trace shows no model call"
KEEP_EVERY_TRACE = "A sampler in the app must keep every trace"
_NOT_INSTRUMENTED = (
    "Have the app call its instrumentor at start-up, as in `OpenAIAgentsInstrumentor().instrument()`. "
    f"{KEEP_EVERY_TRACE}"
)
_UNTRACED = "an agent ran with `tracing_disabled`, so the trace lacks its calls. Leave that off where evals run"
_STILL_OPEN = "the trace is unfinished: a span was still open"
_ORPHANED = "the trace is cut: a span's parent is missing"
_DAMAGED = (
    "the trace is cut: a span has lost attributes, or they cannot be read. "
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT in the app"
)
_NO_CONTENT = (
    "the trace does not say what a model answered. "
    "Have the app record content, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)
_UNASKED = "the trace is cut: it has a tool call that none of its model calls asked for"
_UNANSWERED = "the trace is cut: it has a tool call whose result none of its model calls was given"
OUTPUT_TOOL = "final_result"  # by which pydantic-ai's models give a structured answer


@frozen
class Evidence:
    steps: tuple[Step, ...]
    calls: tuple[ToolCall, ...]  # those that were seen; all, unless there is a gap
    unrun: tuple[ToolCall, ...]  # those among them that have no span of their own
    context: list[dict[str, Any]] | None
    usage: Usage | None
    model: str | None
    gap: str | None  # why the trace is not enough


def read_trace(tree: Tree, parent_id: str, turn: Turn, earlier: Sequence[ToolCall] = ()) -> Evidence:
    """`parent_id` is the span that the trace hangs from, and `turn` is as the agent itself reported it."""
    calls = calls_in(tree, earlier)
    named = [traced for traced in calls if traced.call.name]
    outermost = [model for model in tree.model_calls if not tree.is_inside_tool(model)]
    return Evidence(
        steps=tree.steps(),
        calls=tuple(traced.call for traced in named),
        unrun=tuple(traced.call for traced in named if traced.ran_as is None),
        context=_documents(tree.of_kind("retrieval")),
        usage=_usage(tree.model_calls),
        model=outermost[-1].name if outermost else None,
        gap=_gap_in_spans(tree, parent_id) or _gap_in_calls(calls, tree, turn),
    )


def with_evidence(turn: Turn, evidence: Evidence, trace_id: str) -> Turn:
    changes = {
        "trace": Trace(id=trace_id, steps=evidence.steps),
        "tool_calls": merged(evidence.calls, turn.tool_calls or (), share_ids=False),
        "context": turn.context if evidence.context is None else evidence.context,
        "usage": evidence.usage,
        "model": turn.model or evidence.model,
    }
    turn = turn.model_copy(update=changes)
    if evidence.gap:
        return with_gap(turn, evidence.gap)
    return turn


def with_gap(turn: Turn, gap: str) -> Turn:
    """Its calls, context and usage are then unknown, even if the reply reports some: there may be more."""
    if turn.trace is None or turn.trace.gap:
        return turn
    trace = turn.trace.model_copy(update={"gap": gap, "seen_calls": turn.seen_calls})
    return turn.model_copy(update={"trace": trace, "tool_calls": None, "context": None, "usage": None})


def _gap_in_spans(tree: Tree, parent_id: str) -> str | None:
    operations = tree.operations
    if not operations:
        return NO_TRACE
    if any(not operation.end_ns for operation in operations):
        return _STILL_OPEN
    parents = {operation.parent_id for operation in operations} - {"", parent_id}
    if tree.has_cycle or parents - tree.by_id.keys():
        return _ORPHANED
    others = [operation for operation in operations if operation.kind != "model"]
    if any(operation.is_damaged for operation in (*tree.model_calls, *others)):
        return _DAMAGED
    if any(operation.has_untraced_run for operation in operations):
        return _UNTRACED
    if not tree.model_calls:
        return f"{NO_MODEL_CALL}. {_advice_on_no_model_call(operations)}"
    if not all(model.outputs or _broke_off(model, tree) for model in tree.model_calls):
        return _NO_CONTENT
    return None


def _advice_on_no_model_call(operations: Sequence[Operation]) -> str:
    for operation in operations:
        if operation.missing_packages:
            return f"Install {listed(operation.missing_packages)} beside the function"
        if operation.scope == recorder.SCOPE:  # a function's host has called the instrumentors
            return KEEP_EVERY_TRACE
    return _NOT_INSTRUMENTED


def _broke_off(model: Operation, tree: Tree) -> bool:
    """Whether it failed or was cancelled, and so asked for no tool that could have run.

    A cancelled call's span has no error. Its prompt, or an error around it, tells it from one that records nothing.
    """
    if model.error is not None:
        return True
    return not model.has_response and (bool(model.inputs) or tree.is_inside_failure(model))


def _gap_in_calls(calls: Sequence[TracedCall], tree: Tree, turn: Turn) -> str | None:
    """No span counts its children, so a lost model call shows only in the calls before and after it."""
    if any(traced.asked_by is None and not traced.needs_no_request for traced in calls):
        return _UNASKED
    for model in tree.model_calls:
        unanswered = [traced for traced in calls if traced.asked_by is model and not traced.is_answered]
        if unanswered and not _needs_no_answer(model, unanswered, tree, turn):
            return _UNANSWERED
    return None


def _needs_no_answer(model: Operation, unanswered: Sequence[TracedCall], tree: Tree, turn: Turn) -> bool:
    """Whether the model's run ended on these calls, so that no later model call is missing."""
    if _handed_off(model, tree) or _was_stopped_after(model, tree):
        return True
    reply = decoded(turn.reply)
    waiting = [call for call in turn.tool_calls or () if call.result is None and not call.arguments_unknown]
    for traced in unanswered:
        call = traced.call
        if traced.ran_as:
            is_the_end = bool(turn.reply) and same_json(decoded(call.result), reply)
        else:
            is_the_answer = call.name.startswith(OUTPUT_TOOL) or same_json(call.arguments, reply)
            said_the_reply = model is tree.model_calls[-1] and turn.reply.strip() in ("", model.text.strip())
            waits_for_caller = said_the_reply and any(is_same_call(call, one) for one in waiting)
            is_the_end = is_the_answer or waits_for_caller
        if is_the_end:
            return True
    return False


def _was_stopped_after(model: Operation, tree: Tree) -> bool:
    """As by a guardrail that trips while the agent is at work."""
    if following := tree.next_model_call(model):
        return _broke_off(following, tree)
    return tree.is_inside_failure(model)


def _handed_off(model: Operation, tree: Tree) -> bool:
    """The agent that takes over may be given a history without tool calls."""
    later = [call for call in tree.model_calls if call.start_ns > model.start_ns]
    for handoff in tree.operations:
        if handoff.is_handoff and handoff.start_ns >= model.start_ns:
            is_next = not any(call.start_ns < handoff.start_ns and not tree.is_inside_tool(call) for call in later)
            if is_next and any(call.start_ns >= handoff.start_ns for call in later):
                return True
    return False


def _documents(retrievals: Iterable[Operation]) -> list[dict[str, Any]] | None:
    """None if nothing was retrieved, or if a retrieval does not say what."""
    documents = None
    for retrieval in retrievals:
        if retrieval.documents is None and retrieval.error is None:
            return None
        documents = documents or []
        documents += [document for document in retrieval.documents or () if document not in documents]
    return documents


def _usage(model_calls: Sequence[Operation]) -> Usage | None:
    """A call that failed without counts used none. One that was cancelled used some, and does not say how many."""
    counted = [call for call in model_calls if call.usage or call.error is None or "cancel" in call.error.lower()]
    usage = sum_traced_usage([call.usage for call in counted])
    if usage is None or not usage.total:  # a server that does not count, on which no budget could fail
        return None
    return usage


def sum_traced_usage(parts: Sequence[Usage | None]) -> Usage | None:
    """Instrumentors leave out a count of cached or reasoning tokens that is 0, so its lack does not mean unknown."""
    usage = sum_usage(parts)
    if usage is None:
        return None
    for name in ("cached_tokens", "reasoning_tokens"):
        counts = [getattr(part, name) for part in parts if getattr(part, name) is not None]
        if counts:
            usage = usage.model_copy(update={name: sum(counts)})
    return usage
