"""Matches what models asked for with the tools that ran and the results that models were given."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evalgate.base.json_values import as_text
from evalgate.base.records import ToolCall
from evalgate.traces.operations import Message, Operation
from evalgate.traces.tree import Tree


@dataclass(eq=False)
class TracedCall:
    """One tool call, and where the trace shows it."""

    call: ToolCall
    at_ns: int
    asked_by: Operation | None = None  # a model
    ran_as: Operation | None = None  # a tool's span
    is_answered: bool = False  # a model was given its result
    is_accounted_for: bool = False  # though no model in this trace asked for it


def calls_in(tree: Tree, earlier_ids: Collection[str]) -> list[TracedCall]:
    """Every call that any span shows, once. `earlier_ids` are those of the conversation's earlier turns."""
    calls = []
    for model in tree.model_calls:
        calls += [TracedCall(call, model.start_ns, model, is_answered=True) for call in model.hosted_calls]
        calls += [TracedCall(call, model.start_ns, model) for call in model.requests]
    _add_tool_spans(calls, tree, earlier_ids)
    _add_results(calls, tree)
    _add_mentioned(calls, tree, earlier_ids)
    return sorted(calls, key=lambda traced: traced.at_ns)


def _add_tool_spans(calls: list[TracedCall], tree: Tree, earlier_ids: Collection[str]) -> None:
    waiting: dict[str, list[TracedCall]] = defaultdict(list)  # by name
    for traced in calls:
        waiting[traced.call.name].append(traced)
    for tool in tree.of_kind("tool"):
        if tool.call is None:
            continue
        holder = tree.holder_of(tool)
        is_in_tool = holder is not None and holder.kind == "tool"
        if holder and holder.call and is_same_call(holder.call, tool.call):  # as a client and its MCP server write it
            continue
        named = waiting[tool.call.name]
        asked = [traced for traced in named if is_same_call(traced.call, tool.call)]
        asked = asked or [traced for traced in named if _is_alike(traced.call, tool.call)]
        if asked:
            traced = _likeliest(asked, tool)
            named.remove(traced)
            traced.call = combined(traced.call, tool.call)
            traced.ran_as = tool
        else:
            is_accounted_for = is_in_tool or tool.call.id in earlier_ids  # as after an approval
            calls.append(TracedCall(tool.call, tool.start_ns, ran_as=tool, is_accounted_for=is_accounted_for))


def _likeliest(asked: Sequence[TracedCall], tool: Operation) -> TracedCall:
    """Of the requests that a tool's span may answer: the latest before it, and of those the first."""

    def likelihood(traced: TracedCall) -> tuple[bool, bool, int]:
        assert tool.call
        return traced.at_ns <= tool.start_ns, _values_of(traced.call) == _values_of(tool.call), traced.at_ns

    return max(asked, key=likelihood)


def _values_of(call: ToolCall) -> list[str]:
    """LangChain's tool span has a lone argument without its name."""
    if isinstance(call.arguments, dict):
        return sorted(as_text(value) for value in call.arguments.values())
    return [as_text(call.arguments)]


def _add_results(calls: list[TracedCall], tree: Tree) -> None:
    given: dict[str, list[tuple[Operation, ToolCall]]] = defaultdict(list)  # by id or, without one, by name
    for model in tree.model_calls:
        for message in reversed(model.inputs):  # an earlier turn may have used the same id
            for result in message.results:
                given[result.id or result.name].append((model, result))
    for traced in calls:
        for model, result in given.get(traced.call.id or "") or given[traced.call.name]:
            if model is not traced.asked_by and model.start_ns >= traced.at_ns:
                traced.is_answered = True
                if traced.call.result is None:
                    traced.call = traced.call.model_copy(update={"result": result.result})
                break


def _add_mentioned(calls: list[TracedCall], tree: Tree, earlier_ids: Collection[str]) -> None:
    """The calls that only a later prompt or an agent's summary shows, since their own spans are missing."""
    old_ids = set(earlier_ids)
    for model in tree.model_calls:
        history = model.inputs[: len(model.inputs) - len(_of_this_turn(model.inputs))]
        old_ids.update(call.id for call in _mentioned_in(history) if call.id)
    distinct = {model.id for model in tree.model_calls}
    known: dict[str, list[ToolCall]] = defaultdict(list)  # by name
    ids = set()
    for traced in calls:
        known[traced.call.name].append(traced.call)
        ids.add(traced.call.id)

    for operation in tree.operations:
        for call in _mentioned_in(_of_this_turn(operation.inputs)):
            is_known = call.id in ids if not call.name else any(is_same_call(one, call) for one in known[call.name])
            if not is_known and call.id not in earlier_ids:
                calls.append(TracedCall(call, operation.start_ns))
                known[call.name].append(call)
                ids.add(call.id)
        if operation.id in distinct:
            continue
        for call in _mentioned_in(_of_this_turn(operation.outputs)):
            if call.name and call.id not in old_ids and not any(is_same_call(one, call) for one in known[call.name]):
                calls.append(TracedCall(call, operation.start_ns))
                known[call.name].append(call)
                ids.add(call.id)


def _of_this_turn(messages: Sequence[Message]) -> Sequence[Message]:
    """Those after the user's last."""
    for index in reversed(range(len(messages))):
        if messages[index].is_users:
            return messages[index + 1 :]
    return messages


def _mentioned_in(messages: Iterable[Message]) -> Iterator[ToolCall]:
    """A result may have no name, if the provider keeps the history."""
    for message in messages:
        yield from message.calls
        yield from message.hosted_calls
        yield from message.results


def is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """As far as both tell."""
    if one.name != other.name:
        return False
    if one.id and other.id:
        return one.id == other.id
    if isinstance(one.arguments, dict) and isinstance(other.arguments, dict):
        shared = one.arguments.keys() & other.arguments.keys()
        return all(as_text(one.arguments[key]) == as_text(other.arguments[key]) for key in shared)
    return True


def combined(asked: ToolCall, ran: ToolCall) -> ToolCall:
    """One call from two accounts of it. Where they differ, it is what the tool was given that counts."""
    arguments = asked.arguments
    if asked.arguments_unknown:
        arguments = ran.arguments
    elif isinstance(arguments, dict) and isinstance(ran.arguments, dict):
        arguments = arguments | ran.arguments
    return ToolCall(
        name=asked.name,
        id=asked.id or ran.id,
        arguments=arguments,
        arguments_unknown=asked.arguments_unknown and ran.arguments_unknown,
        result=asked.result if ran.result is None else ran.result,
        approval=asked.approval or ran.approval,
    )


def merged(calls: Sequence[ToolCall], others: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """Two lists of one turn's calls. A call that both have counts once."""
    unmatched = list(others)
    together = []
    for call in calls:
        twin = next((other for other in unmatched if is_same_call(call, other)), None)
        twin = twin or next((other for other in unmatched if _is_alike(call, other)), None)
        if twin:
            unmatched.remove(twin)
            call = combined(call, twin)
        together.append(call)
    return (*together, *unmatched)


def _is_alike(one: ToolCall, other: ToolCall) -> bool:
    """A framework or an app may give a call an id of its own, as ADK does."""
    return is_same_call(one.model_copy(update={"id": None}), other)
