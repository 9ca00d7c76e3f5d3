"""Wraps any agent, so that each of its turns has a trace, and takes its evidence from that."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalgate.base.attachments import Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.records import ToolCall, Turn
from evalgate.base.text import joined
from evalgate.base.time_limits import TimeLimit
from evalgate.config.file_model import Price
from evalgate.targets.agent import Agent, CaseInputs, Session, TraceContext
from evalgate.targets.usage import cost_of
from evalgate.traces.reader import KEEP_EVERY_TRACE, NO_TRACE, Evidence, read_trace, with_evidence
from evalgate.traces.sources import OpenTrace, SpanSource
from evalgate.traces.tree import Tree

_AFTER_ERROR_S = 0.2  # what comes later is looked at with the other late spans


@frozen
class TracedAgent(Agent):
    agent: Agent
    source: SpanSource
    price: Price | None

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return _TracedSession(self.agent.open_session(case, limit), self, limit)

    async def wait_until_ready(self, seconds_left: float, *, in_container: bool) -> None:
        await self.agent.wait_until_ready(seconds_left, in_container=in_container)

    async def aclose(self) -> None:
        await self.agent.aclose()


class _TracedSession(Session):
    def __init__(self, session: Session, agent: TracedAgent, limit: TimeLimit) -> None:
        self._session = session
        self._source = agent.source
        self._price = agent.price
        self._limit = limit
        self._trace: OpenTrace | None = None  # of the turn that is under way
        self._answered: Turn | None = None  # the latest, which the caller may yet find to be an error
        self._earlier_calls: list[ToolCall] = []

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        trace = self._source.begin()
        self._trace = trace
        self._session.trace_context = TraceContext(trace.traceparent, self._source.variables_for(trace))
        try:
            turn = await self._session.send(message, tool_results, files)
        except AttemptFailed:
            await self._wait(trace, Turn(message=message), min(_AFTER_ERROR_S, self._source.timeout_s))
            raise
        waited_s = await self._wait(trace, turn, self._source.timeout_s)
        turn = self._close(trace, turn, waited_s)
        self._answered = turn
        if turn.trace_gap:
            warning = f"In some turns {turn.trace_gap}. Their checks on tools, context and usage could not run."
            return turn.model_copy(update={"warnings": (*turn.warnings, warning)})
        return turn

    def broken_turn(self, message: str) -> Turn:
        if self._trace:
            return self._close(self._trace, self._session.broken_turn(message), 0)
        if self._answered:
            return self._answered.model_copy(update={"reply": "", "unanswered": True})
        return self._session.broken_turn(message)

    async def aclose(self) -> None:
        await self._session.aclose()

    async def _wait(self, trace: OpenTrace, turn: Turn, seconds: float) -> float:
        started = time.monotonic()
        with self._limit.paused():
            await self._source.wait(trace, lambda: self._read(trace, turn).gap is None, seconds)
        return time.monotonic() - started

    def _read(self, trace: OpenTrace, turn: Turn) -> Evidence:
        return read_trace(Tree(trace.operations.values()), trace.parent_id, turn, self._earlier_calls)

    def _close(self, trace: OpenTrace, turn: Turn, waited_s: float) -> Turn:
        evidence = self._read(trace, turn)
        if trace.loss:
            evidence = replace(evidence, gap=trace.loss)
        elif evidence.gap == NO_TRACE:
            evidence = replace(evidence, gap=joined(". ", NO_TRACE, self._source.advice(), KEEP_EVERY_TRACE))
        if evidence.gap:  # a wait in vain says nothing of how slow spans are
            waited_s = 0
        self._source.close(trace, evidence.unrun, waited_s)
        self._trace = None
        self._earlier_calls += evidence.calls
        turn = with_evidence(turn, evidence, trace.id)
        return turn.model_copy(update={"cost_usd": cost_of(turn.usage, self._price)})
