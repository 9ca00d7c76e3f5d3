"""What cloud runs and the scoring of answers share: criteria, batches, and each row's results."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evalgate.base.errors import AttemptFailed, Inconclusive
from evalgate.base.json_values import canonical_json
from evalgate.base.limits import MIB
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn
from evalgate.base.text import listed
from evalgate.checks import evaluation
from evalgate.checks.check import Check, Ungradable, require_whole_traces
from evalgate.foundry.answers import refuse_if_crashed
from evalgate.foundry.batches import ROW_BYTES, Batch, BatchRow, Criterion, Json, criterion_name
from evalgate.foundry.catalog import Evaluator, evaluator_of
from evalgate.foundry.failures import ROLE_ADVICE, ServiceError, ServiceFailure
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.runs import Runs
from evalgate.foundry.scores import SILENT, NoScore, result_for_empty_reply, result_of
from evalgate.producers.producer import RunContext
from evalgate.targets.protocols.foundry import AgentDefinition

if TYPE_CHECKING:
    from evalgate.foundry.project import Project

RUNS_AT_ONCE = 8


@dataclass
class Tally:
    """How each evaluator fared in one batch."""

    rows: int = 0
    failures: dict[str, list[ServiceFailure]] = field(default_factory=lambda: defaultdict(list))


class Scoring:
    def __init__(
        self,
        context: RunContext,
        project: "Project",
        agents: Mapping[str | None, AgentDefinition],
        defined: Mapping[str, Evaluator],
    ) -> None:
        self.context = context
        self.runs = Runs(context, project)
        self.agents = agents
        self._defined = defined
        self._averaged = {threshold.metric for threshold in context.suite.gate.thresholds}
        self._places = asyncio.Semaphore(RUNS_AT_ONCE)
        self._denied: Inconclusive | None = None  # ends the run, once the round is recorded

    def evaluator(self, check: Check) -> Evaluator:
        return evaluator_of(check, self._defined)

    def criterion(self, position: int, inputs: EvaluatorInputs, others: Sequence[Criterion]) -> Criterion:
        turn, check = list(inputs.trial.case.checks())[position]
        name = criterion_name(check, others)
        evaluator = self.evaluator(check)
        if evaluator.reads != "text" or evaluator.name == "groundedness":
            require_whole_traces(inputs.turns[: turn + 1])
        return Criterion(name, position, turn, check, evaluator, inputs.sources(check, evaluator, name))

    def score(self, row: BatchRow, item: Json, outcome: Outcome, tally: Tally) -> None:
        """Puts the results of the row's criteria into `outcome`."""
        tally.rows += 1
        for criterion in row.criteria:
            answer = outcome.turns[criterion.turn]
            result = result_for_empty_reply(criterion.check, criterion.evaluator, criterion.turn, answer)
            outcome.checks[criterion.position] = result or self._result(criterion, item, answer, tally)

    def _result(self, criterion: Criterion, item: Json, answer: Turn, tally: Tally) -> CheckResult:
        check, turn = criterion.check, criterion.turn
        try:
            refuse_if_crashed(item)
            return result_of(criterion, item, answer, averaged=check.spec.score_name in self._averaged)
        except AttemptFailed as failure:
            return evaluation.make_result(check, turn, passed=None, reason=f"{failure}: {failure.fault.detail}")
        except Ungradable as cause:
            if isinstance(cause, NoScore):
                tally.failures[check.spec.score_name].append(cause.failure)
            return evaluation.without_finding(check, turn, cause)

    def report_broken(self, tally: Tally) -> None:
        """An evaluator that scored no row at all is one fault of the set-up, and is named as such."""
        private = self.context.store.manifest.plan.private
        broken = {name: failures[0] for name, failures in tally.failures.items() if len(failures) >= tally.rows}
        if not broken:
            return
        failures = list(broken.values())
        denials = [failure for failure in failures if failure.kind == "role"]
        failure = (denials or failures)[0]
        advice = None
        if failure is SILENT:
            advice = f"The usual cause is a missing role. {ROLE_ADVICE}"
        cause = f"Foundry's run completed, but {listed(broken)} scored no row"
        error = ServiceError(cause, failure, private=private, advice=advice)
        if failure.kind == "role":
            self._denied = error
        else:
            self.context.note(f"{error}.")

    async def run_all(self, batches: Sequence[Batch], carry_out: Callable[[Batch], Awaitable[None]]) -> None:
        """One batch's failure stops no other, since they are paid for."""

        async def carry_out_in_turn(batch: Batch) -> None:
            async with self._places:
                await carry_out(batch)

        errors = await asyncio.gather(*(carry_out_in_turn(batch) for batch in batches), return_exceptions=True)
        for error in errors:
            if error is not None:
                raise error
        if self._denied:
            raise self._denied


def refuse_if_too_large(row: BatchRow) -> None:
    if len(canonical_json(row.item)) > ROW_BYTES:
        raise Ungradable(f"the row is above Foundry's limit of {ROW_BYTES // MIB} MB")
