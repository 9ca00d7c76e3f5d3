"""The producer of answers that already exist. It calls no agent.

`--regrade`, `--resume`, `protocol: recorded`, `calibrate` and `audit` differ only in their AnswerSource.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evalgate.base.attachments import Files, infos
from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Turn
from evalgate.base.time_limits import TimeLimit
from evalgate.grading.grade import grade, run_script
from evalgate.grading.graders import Graders, GradingContext
from evalgate.producers.answers import AnswerSource, Sent, StoredAnswer
from evalgate.producers.producer import RunContext
from evalgate.producers.workers import Workers
from evalgate.suite.plan import Trial
from evalgate.suite.types import Script
from evalgate.targets.agent import Simulation

_NEEDS_ITS_STATE = "the eval has a setup or teardown, so its code can check only a conversation that it holds now"


class StoredAnswers(Workers):
    def __init__(self, run: RunContext, source: AnswerSource, graders: Graders) -> None:
        super().__init__(run)
        self._source = source
        self._graders = graders

    async def attempt(self, trial: Trial, outcome: Outcome) -> None:
        if trial.eval.reads_state:
            outcome.fail(AttemptFailed("eval_error", _NEEDS_ITS_STATE, source="eval"))
            return
        self.run.budget.check_cost()  # a judge is still paid
        context = self.run.grading_context(trial.eval, self._graders)
        reader = _Reader(trial, self._source, outcome, context)
        try:
            if trial.eval.script:
                await _replay(trial.eval.script, reader)
            else:
                reader.read_case()
        except AttemptFailed as failure:
            outcome.fail(failure)
        outcome.checks += await grade(trial.case, outcome.transcript, context)

        # A replay that took another path does not erase a failure that was found in this very answer.
        for result in context.reusable:
            if result.passed is False:
                outcome.checks.append(result.model_copy(update={"carried_over": True}))


@dataclass
class _Reader:
    """Copies a stored answer into the outcome, for as long as the trial sends what it answers."""

    trial: Trial
    source: AnswerSource
    outcome: Outcome
    context: GradingContext
    was_reset: bool = False  # since the last turn
    _answer: StoredAnswer | None = None

    def read_case(self) -> None:
        case = self.trial.case
        for step in case.steps:
            self.read_turn(step.message, step.tool_results, step.files)
        if case.simulation:
            self.read_simulation(case.simulation, case.steps[-1].tool_results)

    def read_turn(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        after_reset = self.was_reset and bool(self.outcome.turns)
        self.was_reset = False
        target, case = self.trial.target, self.trial.case
        sent = Sent(message, tool_results, target.inputs_digest(case, tool_results, files, after_reset=after_reset))
        try:
            turn = self._answer_that_opens_with(sent).turn(len(self.outcome.turns), sent)
        except AttemptFailed as failure:
            self.outcome.unanswered = Turn(message=message, files=infos(files), unanswered=True)
            self.outcome.fail(failure)  # here, so that an eval which catches it cannot hide it
            raise
        turn = target.as_recorded(turn, case, tool_results, files, after_reset=after_reset)
        self.outcome.unanswered = None
        self.outcome.turns.append(turn)
        return turn

    def read_simulation(self, simulation: Simulation, tool_results: Mapping[str, Any]) -> None:
        """The simulated user says what they said then."""
        while self._answer and len(self.outcome.turns) < simulation.max_turns:
            try:
                message = self._answer.user_message(len(self.outcome.turns))
            except AttemptFailed as failure:
                self.outcome.fail(failure)
                raise
            if message is None:
                return
            self.read_turn(message, tool_results)

    def _answer_that_opens_with(self, sent: Sent) -> StoredAnswer:
        """Looked up at the first message, which an eval in Python names only as it runs."""
        if self._answer is None:
            self._answer = self.source(self.trial, sent)
            self.outcome.regraded = self._answer.is_from_a_run
            self.outcome.earlier = [*self.outcome.earlier, *self._answer.broken_off]
            self.context.reusable.extend(self._answer.reusable)
        return self._answer


async def _replay(script: Script, reader: _Reader) -> None:
    """An eval in Python has its checks in its code, so that code runs again."""
    async with TimeLimit(reader.trial.eval.timeout) as limit:
        await run_script(script, reader.trial.case, _Replay(reader), limit, reader.context)


class _Replay:
    """The dialogue of such an eval."""

    def __init__(self, reader: _Reader) -> None:
        self.outcome = reader.outcome
        self.session_id: str | None = None
        self._reader = reader

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        turn = self._reader.read_turn(message, tool_results, files)
        self.session_id = turn.session
        return turn

    async def simulate(self, simulation: Simulation, tool_results: Mapping[str, Any]) -> None:
        self._reader.read_simulation(simulation, tool_results)

    def reset(self) -> None:
        self._reader.was_reset = True
        self.session_id = None
