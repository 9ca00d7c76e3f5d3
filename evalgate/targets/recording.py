"""The session that a driver talks through. It writes each turn, and each failure, into the try's outcome."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from evalgate.base.errors import OverBudget, TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Turn
from evalgate.base.time_limit import TimeLimit
from evalgate.targets.agent import Agent, CaseInputs, Session, Simulation
from evalgate.targets.target import Target

# Gives the user's next message, or null once they are done. Raises TryFailed.
SimulatedUser = Callable[[Simulation, Outcome], Awaitable[str | None]]


@dataclass
class RecordingSession:
    agent: Agent
    target: Target
    case: CaseInputs
    limit: TimeLimit
    outcome: Outcome
    before_turn: Callable[[], None]  # may raise OverBudget
    user: SimulatedUser
    id: str | None = None  # the agent's own, of the conversation that is open
    over_budget: OverBudget | None = None
    _session: Session | None = None
    _opened: Session | None = None

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        """A failure is noted before it is raised, so that an eval which catches it cannot hide it."""
        outcome = self.outcome
        after_reset = self._session is None and bool(outcome.turns)
        try:
            self.before_turn()
            if self._session is None:
                await self.aclose()  # the conversation before a reset may hold the only process
                self._session = self._opened = self.agent.open_session(self.case, self.limit)
            turn = await self._answer(self._session, message, tool_results)
        except TryFailed as failure:
            outcome.note(failure)
            raise
        except OverBudget as stop:
            self.over_budget = stop
            outcome.note(TryFailed("ungraded", str(stop), source="eval"))
            raise
        turn = self.target.as_recorded(turn, self.case, tool_results, after_reset=after_reset)
        outcome.unanswered, self.id = None, turn.session
        outcome.turns.append(turn)
        return turn

    async def simulate(self, simulation: Simulation, tool_results: Mapping[str, Any]) -> None:
        """Goes on until the user is done or the turns run out."""
        while len(self.outcome.turns) < simulation.max_turns:
            try:
                with self.limit.paused():
                    is_stored = not self.agent.calls_agent
                    message = self.agent.stored_message() if is_stored else await self.user(simulation, self.outcome)
            except TryFailed as failure:
                self.outcome.note(failure)
                raise
            if message is None:
                return
            await self.send(message, tool_results)

    async def _answer(self, session: Session, message: str, tool_results: Mapping[str, Any]) -> Turn:
        """What was seen of a turn that breaks off is kept: a banned call, or a budget that is already spent."""
        started_s = self.limit.used_s
        try:
            return await session.send(message, tool_results)
        except BaseException as error:  # the time limit arrives as a cancellation
            reached = not (isinstance(error, TryFailed) and error.fault.category in ("connection", "throttled"))
            waited_s = round(self.limit.used_s - started_s, 4) if reached and self.agent.calls_agent else None
            self.outcome.unanswered = session.broken_turn(message).model_copy(update={"latency_s": waited_s})
            raise

    def reset(self) -> None:
        """The next message starts a new conversation."""
        self._session = self.id = None

    async def aclose(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened.aclose()
