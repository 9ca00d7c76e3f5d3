"""Where the spans of a run's turns come from, and what is kept of a trace once its turn is over."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from evalgate.base import limits
from evalgate.base.json_values import digest_of
from evalgate.base.outcome import now
from evalgate.base.records import ToolCall
from evalgate.traces.calls import of_this_turn
from evalgate.traces.operations import Operation
from evalgate.traces.reader import OUTPUT_TOOL

TOO_MANY = f"the trace is cut: it has more than the limit of {limits.TRACE_SPANS:,} spans"
_LINGER_S = 1.0  # after each round
_LAST_LINGER_S = 3.0  # after the last, where work shows only once a span of it ends
_POLL_S = 0.05
_MARK_BYTES = 8


@dataclass
class OpenTrace:
    """The trace of a turn that is under way."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    parent_id: str = field(default_factory=lambda: secrets.token_hex(8))
    operations: dict[str, Operation] = field(default_factory=dict)  # by id, so one that is sent twice counts once
    loss: str | None = None  # why some of its spans could not be taken in

    @property
    def traceparent(self) -> str:
        return f"00-{self.id}-{self.parent_id}-01"

    def add(self, operation: Operation) -> None:
        if len(self.operations) >= limits.TRACE_SPANS and operation.id not in self.operations:
            self.loss = TOO_MANY
        elif operation.end_ns or operation.id not in self.operations:
            self.operations[operation.id] = operation


@dataclass
class Leftovers:
    """The spans that no turn's evidence holds."""

    late: dict[str, dict[str, Operation]] = field(default_factory=dict)  # by the id of their turn's trace
    stray: dict[str, dict[str, Operation]] = field(default_factory=dict)  # by the id of a trace that is no turn's
    arrived_at: dict[str, str] = field(default_factory=dict)  # when each stray trace was last added to
    unfinished: set[str] = field(default_factory=set)  # the turns' traces whose work was not seen to its end
    count: int = 0
    loss: str | None = None  # why there were more than these


class SpanSource(ABC):
    """Memory grows by a few bytes a span, which tell a late span from one that was already read."""

    def __init__(self, timeout_s: float, *, shows_open_spans: bool = False) -> None:
        self.timeout_s = timeout_s
        self.open: dict[str, OpenTrace] = {}
        self._last_linger_s = min(_LINGER_S if shows_open_spans else _LAST_LINGER_S, timeout_s)
        self._marks: dict[str, bytes] = {}  # of the spans that were read, by the id of their closed trace
        self._leftovers = Leftovers()
        self._unrun: Counter[int] = Counter()  # calls that were asked for, and whose own spans may be strays
        self._unended: dict[tuple[str, str], float] = {}  # by trace and span, since when its end is awaited
        self._unanswered: dict[str, float] = {}  # by trace, since when its latest model call has awaited a tool
        self._just_closed: deque[tuple[float, str]] = deque()  # when, and which trace
        self._first_turn_ns: int | None = None
        self._last_closed_at = 0.0
        self._longest_wait_s = 0.0
        self._is_stopping = False

    def begin(self) -> OpenTrace:
        self._first_turn_ns = self._first_turn_ns or time.time_ns()
        trace = OpenTrace()
        self.open[trace.id] = trace
        return trace

    def variables_for(self, trace: OpenTrace) -> Mapping[str, str]:
        """For a program that is started for this one turn."""
        return {"TRACEPARENT": trace.traceparent}

    @abstractmethod
    async def wait(self, trace: OpenTrace, is_enough: Callable[[], bool], seconds: float) -> None:
        """Fills the trace, after the reply, until it is enough or the time is up."""

    def advice(self) -> str | None:
        """What may be wrong, if no span arrives."""
        return None

    def close(self, trace: OpenTrace, unrun: Iterable[ToolCall], waited_s: float) -> None:
        """`waited_s` is how long it took to be enough, or 0 if it never was."""
        del self.open[trace.id]
        marks = [_mark(trace.parent_id)]
        for operation in trace.operations.values():
            if operation.end_ns:
                marks += _marks_of(operation)
        self._marks[trace.id] = b"".join(marks)
        self._unrun.update(map(_fingerprint, unrun))
        self._last_closed_at = time.monotonic()
        self._longest_wait_s = max(self._longest_wait_s, waited_s)
        self._just_closed.append((self._last_closed_at, trace.id))
        self._forget_lingered()

    def _forget_lingered(self) -> None:
        while self._just_closed and self._just_closed[0][0] + self._last_linger_s <= time.monotonic():
            self._just_closed.popleft()

    def take_in(self, trace_id: str, operation: Operation) -> None:
        if trace_id in self.open:
            self.open[trace_id].add(operation)
            if self._first_turn_ns:  # the app's clock may be behind ours
                self._first_turn_ns = min(self._first_turn_ns, operation.start_ns or self._first_turn_ns)
        elif trace_id in self._marks:
            self._take_late(trace_id, operation)
        else:
            self._take_stray(trace_id, operation)

    def _take_late(self, trace_id: str, operation: Operation) -> None:
        marks = self._marks[trace_id]
        span_mark, *response_marks = _marks_of(operation)
        if span_mark in marks:
            return
        if not operation.end_ns:
            self._unended.setdefault((trace_id, operation.id), time.monotonic())
            return
        self._unended.pop((trace_id, operation.id), None)
        if not operation.is_evidence and len(marks) > limits.TRACE_SPANS * _MARK_BYTES:
            return
        self._marks[trace_id] += b"".join([span_mark, *response_marks])
        if operation.parent_id and _mark(operation.parent_id) not in marks:  # a parent is sent once it has ended
            self._unended.setdefault((trace_id, operation.parent_id), time.monotonic())
        if self._is_stopping and operation.kind == "model" and not operation.has_response:
            self._leftovers.unfinished.add(trace_id)
        if any(mark in marks for mark in response_marks):  # its tokens are counted
            operation.usage = None
        self._keep(self._leftovers.late, trace_id, operation)

    def _take_stray(self, trace_id: str, operation: Operation) -> None:
        """What an app does before the first turn, and the model call of a health check, are no turn's work."""
        strays = self._leftovers.stray
        if self._first_turn_ns is None or 0 < operation.start_ns < self._first_turn_ns:
            return
        if not operation.end_ns:
            # OpenInference may give a span its kind only as it ends.
            if operation.kind or operation.scope.startswith("openinference"):
                self._unended.setdefault((trace_id, operation.id), time.monotonic())
            return
        self._unended.pop((trace_id, operation.id), None)
        if self._keep(strays, trace_id, operation):
            self._leftovers.arrived_at[trace_id] = now()
        elif operation.is_probe and not any(map(_shows_tool, strays.get(trace_id, {}).values())):
            strays.pop(trace_id, None)

    def _keep(self, traces: dict[str, dict[str, Operation]], trace_id: str, operation: Operation) -> bool:
        """Whether it is evidence, and there was room for it."""
        leftovers = self._leftovers
        if not operation.is_evidence:
            return False
        if leftovers.count >= limits.TRACE_SPANS:
            leftovers.loss = f"more than the limit of {limits.TRACE_SPANS:,} spans came late, or in no turn's trace"
            return False
        leftovers.count += 1
        operation.inputs = of_this_turn(operation.inputs)  # the rest is the bulk of it
        traces.setdefault(trace_id, {})[operation.id] = operation
        if operation.kind == "model":
            self._unanswered.pop(trace_id, None)
            if any(not call.name.startswith(OUTPUT_TOOL) for call in operation.requests):
                self._unanswered[trace_id] = time.monotonic()
        return True

    def lose(self, cause: str) -> None:
        """Spans were sent that could not be taken in. They may be any turn's."""
        for trace in self.open.values():
            trace.loss = f"the trace may be cut: {cause}"
        if not self.open:
            self._leftovers.loss = cause

    @property
    def has_strays(self) -> bool:
        return bool(self._leftovers.stray)

    async def wait_for_late_spans(self, *, is_last: bool) -> None:
        """For a moment after the latest turn, and then for as long as work is known to go on, up to the timeout."""
        give_up_at = time.monotonic() + self.timeout_s
        linger_s = self._last_linger_s if is_last else _LINGER_S
        linger_s = min(linger_s + self._longest_wait_s, self.timeout_s)  # where traces are slow, so are late spans
        await asyncio.sleep(max(0.0, self._last_closed_at + linger_s - time.monotonic()))
        await self.fetch_recent()
        if is_last:
            self._just_closed.clear()
        while (trace_ids := self._traces_at_work()) and time.monotonic() < give_up_at:
            await self.poll(trace_ids)

    def _traces_at_work(self) -> set[str]:
        """Without those that an earlier round has waited out."""
        awaited = [(trace_id, since) for (trace_id, _), since in self._unended.items()]
        oldest = time.monotonic() - self.timeout_s
        return {trace_id for trace_id, since in (*awaited, *self._unanswered.items()) if since > oldest}

    async def fetch_recent(self) -> None:  # noqa: B027 (most spans come unasked)
        """Asks for what the latest turns' traces have gained."""

    async def poll(self, trace_ids: Iterable[str]) -> None:
        """Gives these traces a moment to gain more."""
        await asyncio.sleep(_POLL_S)

    def stop_waiting(self) -> None:
        """Work that has not ended by now is unfinished, whatever stopping the app then does to its spans."""
        self._is_stopping = True
        self._forget_lingered()
        self._leftovers.unfinished.update(trace_id for _, trace_id in self._just_closed)
        for trace_id, _ in self._unended:
            if trace_id in self._marks:
                self._leftovers.unfinished.add(trace_id)
            else:
                self._leftovers.loss = "work in no turn's trace had not ended within `traces.timeout`"
        self._just_closed.clear()
        self._unended.clear()

    def take_leftovers(self) -> Leftovers:
        leftovers, self._leftovers = self._leftovers, Leftovers()
        return leftovers

    def claim(self, stray: ToolCall) -> bool:
        """Whether a turn has this call already, as a request. A thread often runs a tool outside the trace."""
        fingerprint = _fingerprint(stray)
        if self._unrun[fingerprint] < 1:
            return False
        self._unrun[fingerprint] -= 1
        return True

    @abstractmethod
    async def aclose(self) -> None: ...


def _marks_of(operation: Operation) -> list[bytes]:
    """Short hashes of its own id and then of its response's, which is all that is kept of a span that was read."""
    return [_mark(name) for name in (operation.id, operation.response_id) if name is not None]


def _mark(name: str) -> bytes:
    return hash(name).to_bytes(_MARK_BYTES, "big", signed=True)


def _shows_tool(operation: Operation) -> bool:
    return bool(operation.call or operation.requests or operation.hosted_calls)


def _fingerprint(call: ToolCall) -> int:
    return hash((call.name, digest_of(call.arguments)))
