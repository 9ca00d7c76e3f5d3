"""Matches what models asked for with the tools that ran and the results that models were given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
    needs_no_request: bool = False  # another tool made it, or a model asked for it in an earlier turn


def calls_in(tree: Tree, earlier: Sequence[ToolCall]) -> list[TracedCall]:
    """Every call that any span shows, once. `earlier` are those of the conversation's earlier turns."""
    calls = []
    for model in tree.model_calls:
        calls += [TracedCall(call, model.start_ns, model, is_answered=True) for call in model.hosted_calls]
        calls += [TracedCall(call, model.start_ns, model) for call in model.requests]
    known = _CallSet([*earlier, *(traced.call for traced in calls)])
    _add_tool_spans(calls, tree, earlier)
    _add_results(calls, tree)
    for traced in calls:
        known.add(traced.call)
    _add_mentioned(calls, tree, known)
    return sorted(calls, key=lambda traced: traced.at_ns)


def _add_tool_spans(calls: list[TracedCall], tree: Tree, earlier: Sequence[ToolCall]) -> None:
    waiting: dict[str, list[TracedCall]] = defaultdict(list)  # by name
    for traced in calls:
        waiting[traced.call.name].append(traced)
    held_over = [call for call in earlier if call.id and call.result is None]  # as for an approval
    running: list[Operation] = []
    for tool in tree.of_kind("tool"):
        running = [other for other in running if other.end_ns > tool.start_ns]
        holder = tree.holder_of(tool)
        if tool.call is None or (holder and _are_twins(holder, tool)):
            continue
        requests = waiting[tool.call.name]
        if request := _request_for(tool.call, tool.start_ns, requests):
            requests.remove(request)
            request.call = combined(request.call, tool.call)
            request.ran_as = tool
        elif not any(other.scope != tool.scope and _are_twins(other, tool) for other in running):
            is_in_tool = holder is not None and holder.kind == "tool"
            was_held_over = any(is_same_call(call, tool.call) for call in held_over)
            needs_no_request = is_in_tool or was_held_over
            calls.append(TracedCall(tool.call, tool.start_ns, ran_as=tool, needs_no_request=needs_no_request))
        running.append(tool)


def _are_twins(one: Operation, other: Operation) -> bool:
    """Two instrumentors may each write a span for one call, and so may a client and its MCP server."""
    return one.call is not None and other.call is not None and _is_alike(one.call, other.call)


def _request_for(ran: ToolCall, ran_at_ns: int, requests: Sequence[TracedCall]) -> TracedCall | None:
    """Of the requests that a tool's span may answer: the latest before it, and of those the first."""
    fitting = [request for request in requests if is_same_call(request.call, ran)]
    if not fitting:
        fitting = [request for request in requests if _is_alike(request.call, ran)]

    def likelihood(request: TracedCall) -> tuple[bool, bool, int]:
        came_before = request.at_ns <= ran_at_ns
        has_same_values = _values_of(request.call) == _values_of(ran)
        return came_before, has_same_values, request.at_ns

    return max(fitting, key=likelihood, default=None)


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


class _CallSet:
    """An id alone does not tell a call, since some models number theirs anew in each response."""

    def __init__(self, calls: Iterable[ToolCall]) -> None:
        self._by_name: dict[str, list[ToolCall]] = defaultdict(list)
        self._ids: set[str | None] = set()
        for call in calls:
            self.add(call)

    def add(self, call: ToolCall) -> None:
        self._by_name[call.name].append(call)
        self._ids.add(call.id)

    def __contains__(self, call: ToolCall) -> bool:
        if not call.name:
            return call.id in self._ids
        return any(is_same_call(one, call) and _is_alike(one, call) for one in self._by_name[call.name])


def _add_mentioned(calls: list[TracedCall], tree: Tree, known: _CallSet) -> None:
    """The calls that only a later prompt or an agent's summary shows, since their own spans are missing."""
    history = _CallSet([])
    for model in tree.model_calls:
        for call in _mentioned_in(model.inputs[: _start_of_this_turn(model.inputs)]):
            if call not in history:
                history.add(call)
    model_call_ids = {model.id for model in tree.model_calls}
    for operation in tree.operations:
        mentioned = list(_mentioned_in(of_this_turn(operation.inputs)))
        if operation.id not in model_call_ids:  # a graph's node may give the history without the user's message
            summary = _mentioned_in(of_this_turn(operation.outputs))
            mentioned += [call for call in summary if call.name and call not in history]
        for call in mentioned:
            if call not in known:
                known.add(call)
                calls.append(TracedCall(call, operation.start_ns))


def of_this_turn(messages: Sequence[Message]) -> Sequence[Message]:
    """Those after the user's last."""
    return messages[_start_of_this_turn(messages) :]


def _start_of_this_turn(messages: Sequence[Message]) -> int:
    for index in reversed(range(len(messages))):
        if messages[index].is_from_user:
            return index + 1
    return 0


def _mentioned_in(messages: Iterable[Message]) -> Iterator[ToolCall]:
    """A result may have no name, if the provider keeps the history."""
    for message in messages:
        yield from message.calls
        yield from message.hosted_calls
        yield from message.results


def is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """As far as both tell."""
    if one.id and other.id:
        return one.id == other.id and one.name == other.name
    return _is_alike(one, other)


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


def merged(calls: Sequence[ToolCall], others: Sequence[ToolCall], *, share_ids: bool) -> tuple[ToolCall, ...]:
    """Two lists of one turn's calls. One that both have counts once, by its id if they `share_ids`."""
    unmatched = list(others)
    together = []
    for call in calls:
        alike = [other for other in unmatched if _is_alike(call, other)]
        twins = [other for other in alike if is_same_call(call, other)]
        if not twins and not share_ids:
            twins = alike
        if twins:
            unmatched.remove(twins[0])
            call = combined(call, twins[0])
        together.append(call)
    return (*together, *unmatched)


def _is_alike(one: ToolCall, other: ToolCall) -> bool:
    """By name and arguments alone. A framework or an app may give a call an id of its own, as ADK does."""
    if one.name != other.name:
        return False
    if isinstance(one.arguments, dict) and isinstance(other.arguments, dict):
        shared = one.arguments.keys() & other.arguments.keys()
        return all(as_text(one.arguments[key]) == as_text(other.arguments[key]) for key in shared)
    return True
