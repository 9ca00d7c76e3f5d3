"""Where the spans of a run's turns come from, and what is kept of a trace once its turn is over."""

import secrets
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from evalgate.base import limits
from evalgate.base.json_values import digest_of
from evalgate.base.outcome import now
from evalgate.base.records import ToolCall
from evalgate.traces.calls import of_this_turn
from evalgate.traces.operations import Operation

TOO_MANY = f"the trace is cut: it has more than the limit of {limits.TRACE_SPANS:,} spans"
_LINGER_S = 1.0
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
    count: int = 0
    loss: str | None = None  # why there were more than these


class SpanSource(ABC):
    """Memory grows by a few bytes a span, which tell a late span from one that was already read."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.open: dict[str, OpenTrace] = {}
        self._marks: dict[str, bytes] = {}  # of the spans that were read, by the id of their closed trace
        self._leftovers = Leftovers()
        self._unrun: Counter[int] = Counter()  # calls that were asked for, and whose own spans may be strays
        self._last_closed_at = 0.0
        self._longest_wait_s = 0.0

    def begin(self) -> OpenTrace:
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
        marks = []
        for operation in trace.operations.values():
            if operation.is_evidence and operation.end_ns:
                marks += _marks_of(operation)
        self._marks[trace.id] = b"".join(marks)
        self._unrun.update(map(_fingerprint, unrun))
        self._last_closed_at = time.monotonic()
        self._longest_wait_s = max(self._longest_wait_s, waited_s)

    def take_in(self, trace_id: str, operation: Operation) -> None:
        if trace_id in self.open:
            self.open[trace_id].add(operation)
        elif operation.is_evidence and operation.end_ns:
            self._keep_leftover(trace_id, operation)

    def _keep_leftover(self, trace_id: str, operation: Operation) -> None:
        leftovers = self._leftovers
        is_late = trace_id in self._marks
        if is_late:
            span_mark, *response_marks = _marks_of(operation)
            if span_mark in self._marks[trace_id]:
                return
            if any(mark in self._marks[trace_id] for mark in response_marks):  # its tokens are counted
                operation.usage = None
            self._marks[trace_id] += b"".join([span_mark, *response_marks])
        if leftovers.count >= limits.TRACE_SPANS:
            leftovers.loss = f"more than the limit of {limits.TRACE_SPANS:,} spans came late, or in no turn's trace"
            return
        leftovers.count += 1
        operation.inputs = of_this_turn(operation.inputs)  # the rest is the bulk of it
        if is_late:
            leftovers.late.setdefault(trace_id, {})[operation.id] = operation
        else:
            leftovers.stray.setdefault(trace_id, {})[operation.id] = operation
            leftovers.arrived_at[trace_id] = now()

    def lose(self, cause: str) -> None:
        """Spans were sent that could not be taken in. They may be any turn's."""
        for trace in self.open.values():
            trace.loss = f"the trace may be cut: {cause}"
        if not self.open:
            self._leftovers.loss = cause

    @property
    def has_strays(self) -> bool:
        return bool(self._leftovers.stray)

    @property
    def linger_s(self) -> float:
        """How much longer late spans are waited for. Where traces are slow to come, so are those."""
        in_all = min(_LINGER_S + self._longest_wait_s, self.timeout_s)
        return max(0.0, self._last_closed_at + in_all - time.monotonic())

    @abstractmethod
    async def wait_for_late_spans(self) -> None: ...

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
    names = [operation.id]
    if operation.response_id:
        names.append(operation.response_id)
    return [hash(name).to_bytes(_MARK_BYTES, "big", signed=True) for name in names]


def _fingerprint(call: ToolCall) -> int:
    return hash((call.name, digest_of(call.arguments)))
