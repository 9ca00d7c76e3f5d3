"""The spans of one trace as a tree, in which each call of a model stands once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalgate.base.records import Step, StepKind
from evalgate.traces.operations import Operation


class Tree:
    def __init__(self, operations: Iterable[Operation]) -> None:
        self.by_id = {operation.id: operation for operation in operations}
        self.operations = sorted(self.by_id.values(), key=lambda operation: (operation.start_ns, operation.id))
        self._children: dict[str, list[Operation]] = defaultdict(list)
        for operation in self.operations:
            self._children[operation.parent_id].append(operation)
        self._holders: dict[str, Operation | None] = {}  # the nearest ancestor that has a kind
        self._roots: dict[str, Operation] = {}
        self._walked = list(self._walk())
        self.model_calls = self._distinct_model_calls()

    def _walk(self) -> Iterator[Operation]:
        """Depth first. Spans that are their own ancestors are never reached."""
        roots = [operation for operation in self.operations if operation.parent_id not in self.by_id]
        waiting: list[tuple[Operation, Operation | None]] = [(root, None) for root in reversed(roots)]
        while waiting:
            operation, holder = waiting.pop()
            self._holders[operation.id] = holder
            self._roots[operation.id] = self._roots.get(operation.parent_id, operation)
            yield operation
            if operation.kind:
                holder = operation
            waiting += [(child, holder) for child in reversed(self._children[operation.id])]

    @property
    def has_cycle(self) -> bool:
        return len(self._walked) < len(self.operations)

    def of_kind(self, kind: StepKind) -> list[Operation]:
        return [operation for operation in self.operations if operation.kind == kind]

    def holder_of(self, operation: Operation) -> Operation | None:
        return self._holders.get(operation.id)

    def root_of(self, operation: Operation) -> Operation:
        return self._roots.get(operation.id, operation)

    def is_inside_failure(self, operation: Operation) -> bool:
        """Whether a span around it ended in an error."""
        while operation.id != self.root_of(operation).id:
            operation = self.by_id[operation.parent_id]
            if operation.error is not None:
                return True
        return False

    def next_model_call(self, model: Operation) -> Operation | None:
        """Of the same agent."""
        for later in self.model_calls:
            if later is not model and later.start_ns >= model.end_ns and self._asker_of(later) is self._asker_of(model):
                return later
        return None

    def _asker_of(self, model: Operation) -> Operation | None:
        holder = self.holder_of(model)
        while holder and holder.kind == "model":
            holder = self.holder_of(holder)
        return holder

    def is_inside_tool(self, operation: Operation) -> bool:
        holder = self.holder_of(operation)
        while holder and holder.kind != "tool":
            holder = self.holder_of(holder)
        return holder is not None

    def _distinct_model_calls(self) -> list[Operation]:
        """Two instrumentors may each write a span for one call: one inside the other, or side by side."""
        return _without_twins(self._innermost_model_calls())

    def _innermost_model_calls(self) -> list[Operation]:
        """Each with what the spans say that wrap it alone."""
        models = self.of_kind("model")
        inner_count: Counter[str] = Counter()  # by the id of a model's span
        for model in models:
            holder = self.holder_of(model)
            if holder and holder.kind == "model":
                inner_count[holder.id] += 1

        innermost = []
        for model in models:
            if inner_count[model.id]:
                continue
            holder = self.holder_of(model)
            while holder and inner_count[holder.id] == 1:
                model = _completed(model, holder)
                holder = self.holder_of(holder)
            innermost.append(model)
        return innermost

    def steps(self) -> tuple[Step, ...]:
        model_calls = {call.id: call for call in self.model_calls}
        started_ns = min((operation.start_ns for operation in self.operations), default=0)
        depths: dict[str, int] = {}  # of what each span holds
        steps = []
        for operation in self._walked:
            depth = depths.get(operation.parent_id, 0)
            depths[operation.id] = depth
            if operation.kind is None or (operation.kind == "model" and operation.id not in model_calls):
                continue
            depths[operation.id] += 1
            duration_s = None
            if operation.end_ns:
                duration_s = _seconds(max(0, operation.end_ns - operation.start_ns))
            step = Step(
                kind=operation.kind,
                name=operation.name,
                depth=depth,
                start_s=_seconds(operation.start_ns - started_ns),
                duration_s=duration_s,
                usage=model_calls.get(operation.id, operation).usage,
                error=operation.error,
            )
            steps.append(step)
        return tuple(steps)


def _seconds(nanoseconds: int) -> float:
    return round(nanoseconds / 1e9, 4)


def _without_twins(models: Iterable[Operation]) -> list[Operation]:
    calls: list[Operation] = []
    scopes: list[set[str]] = []  # of the spans that stand for each call
    for model in models:
        for index, call in enumerate(calls):
            if _is_same_call(call, model, scopes[index]):
                calls[index] = _completed(call, model)
                scopes[index].add(model.scope)
                break
        else:
            calls.append(model)
            scopes.append({model.scope})
    return calls


def _is_same_call(earlier: Operation, later: Operation, scopes: set[str]) -> bool:
    overlaps = later.start_ns < earlier.end_ns
    if earlier.response_id and later.response_id:
        if earlier.response_id != later.response_id:
            return False
        # Some servers give all their responses one id.
        is_alike = earlier.inputs == later.inputs and earlier.outputs == later.outputs
        return is_alike or later.scope not in scopes or (overlaps and _ask_the_same(earlier, later))
    return overlaps and later.scope not in scopes and _ask_the_same(earlier, later)


def _ask_the_same(one: Operation, other: Operation) -> bool:
    """As far as both tell."""
    if one.usage and other.usage and one.usage.total != other.usage.total:
        return False
    if not (one.outputs and other.outputs):
        return True
    return [(call.id, call.name) for call in one.requests] == [(call.id, call.name) for call in other.requests]


def _completed(call: Operation, twin: Operation) -> Operation:
    """With what only its twin says."""
    best = max(call, twin, key=_completeness)
    usage = call.usage
    if usage is None or usage.total is None or (twin.usage and usage.cached_tokens is None):
        usage = twin.usage or usage
    return replace(
        call,
        inputs=max(call.inputs, twin.inputs, key=len),
        outputs=best.outputs,
        has_response=call.has_response or twin.has_response,
        is_damaged=best.is_damaged,
        usage=usage,
        response_id=call.response_id or twin.response_id,
    )


def _completeness(call: Operation) -> tuple[int, bool, bool]:
    """Above all, the span that shows more tool calls is the better one."""
    return len(call.requests) + len(call.hosted_calls), not call.is_damaged, bool(call.outputs)
