"""What cloud runs and the scoring of answers share: criteria, batches, and each row's results."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evalgate.base.errors import Inconclusive, TryFailed
from evalgate.base.json_values import canonical_json
from evalgate.base.limits import MIB
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn
from evalgate.checks import grading
from evalgate.checks.check import Check, Ungradable
from evalgate.foundry.answers import refuse_if_crashed
from evalgate.foundry.batches import ROW_BYTES, Batch, BatchRow, Criterion, Json, criterion_name
from evalgate.foundry.catalog import Evaluator, evaluator_of
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.problems import ROLE_ADVICE, Problem, ServiceError
from evalgate.foundry.runs import Runs
from evalgate.foundry.scores import SILENT, NoScore, for_empty_reply, result_of
from evalgate.run.context import RunContext
from evalgate.targets.protocols.foundry import AgentDefinition

if TYPE_CHECKING:
    from evalgate.foundry.project import Project

RUNS_AT_ONCE = 8


@dataclass
class Tally:
    """How each evaluator fared in one batch."""

    rows: int = 0
    failures: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))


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
        self._averaged = {each.metric for each in context.suite.gate.thresholds}
        self._places = asyncio.Semaphore(RUNS_AT_ONCE)
        self._denied: Inconclusive | None = None  # ends the run, once the round is recorded

    def evaluator(self, check: Check) -> Evaluator:
        return evaluator_of(check, self._defined)

    def criterion(self, position: int, inputs: EvaluatorInputs, others: Sequence[Criterion]) -> Criterion:
        turn, check = list(inputs.job.case.checks())[position]
        name, evaluator = criterion_name(check, others), self.evaluator(check)
        return Criterion(name, position, turn, check, evaluator, inputs.sources(check, evaluator, name))

    def score(self, row: BatchRow, item: Json, outcome: Outcome, tally: Tally) -> None:
        tally.rows += 1
        for criterion in row.criteria:
            answer = outcome.turns[criterion.turn]
            unsaid = for_empty_reply(criterion.check, criterion.evaluator, criterion.turn, answer)
            outcome.checks[criterion.position] = unsaid or self._result(criterion, item, answer, tally)

    def _result(self, criterion: Criterion, item: Json, answer: Turn, tally: Tally) -> CheckResult:
        check, turn = criterion.check, criterion.turn
        try:
            refuse_if_crashed(item)
            return result_of(criterion, item, answer, averaged=check.spec.score_name in self._averaged)
        except TryFailed as failure:
            return grading.result(check, turn, passed=None, reason=f"{failure}: {failure.fault.detail}")
        except Ungradable as cause:
            if isinstance(cause, NoScore):
                tally.failures[check.spec.score_name].append(cause.problem)
            return grading.without_finding(check, turn, cause)

    def report_broken(self, tally: Tally) -> None:
        """An evaluator that scored no row at all is one fault of the set-up, and is named as such."""
        private = self.context.store.manifest.private
        broken = {name: found[0] for name, found in tally.failures.items() if len(found) >= tally.rows}
        if not broken:
            return
        problem = next((each for each in broken.values() if each.kind == "role"), next(iter(broken.values())))
        what = f"Foundry's run completed, but {', '.join(f'`{name}`' for name in broken)} scored no row"
        advice = problem.advice or (f"The usual cause is a missing role. {ROLE_ADVICE}" if problem is SILENT else None)
        error = ServiceError(what, problem, private=private, advice=advice)
        if problem.kind == "role":
            self._denied = error
        else:
            self.context.note(f"{error}.")

    async def run_all(self, batches: Sequence[Batch], carry_out: Callable[[Batch], Awaitable[None]]) -> None:
        """One batch's failure stops no other, since they are paid for."""

        async def in_turn(batch: Batch) -> None:
            async with self._places:
                await carry_out(batch)

        for ended in await asyncio.gather(*map(in_turn, batches), return_exceptions=True):
            if ended is not None:
                raise ended
        if self._denied:
            raise self._denied


def fitting(row: BatchRow) -> BatchRow:
    if len(canonical_json(row.item)) > ROW_BYTES:
        raise Ungradable(f"the row is above Foundry's limit of {ROW_BYTES // MIB} MB")
    return row
