"""The grader of `foundry:` checks. It scores a round's answers together, whatever target gave them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult
from evalgate.checks import grading
from evalgate.checks.check import Check, Transcript, Ungradable
from evalgate.foundry.batches import Batch, BatchRow, Criterion, batches_of
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.runs import Page
from evalgate.foundry.scores import for_empty_reply
from evalgate.foundry.scoring import Scoring, Tally, fitting
from evalgate.foundry.usage import on_foundry
from evalgate.run.graders import Grader
from evalgate.run.plan import Job
from evalgate.store.scrub import scrubbed_part


@dataclass(frozen=True)
class Evaluators(Grader):
    scoring: Scoring

    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        reason = "the run ended before Foundry's evaluators scored it"
        return grading.result(check, turn, passed=None, pending=True, reason=reason)

    async def grade_pending(self, tries: Sequence[tuple[Job, Outcome]]) -> None:
        scoring, record = self.scoring, self.scoring.context.recorder.record_last
        outcomes = {id(job): _carried_over(outcome) for job, outcome in tries}
        rows = [row for job, _ in tries for row in self._rows(job, outcomes[id(job)])]
        unscored = Counter(id(row.job) for row in rows)
        for job in (job for job, _ in tries if not unscored[id(job)]):
            record(job, outcomes[id(job)])

        def settle(page: Page, tally: Tally) -> None:
            for row, item in page:
                scoring.score(row, item, outcomes[id(row.job)], tally)
                unscored[id(row.job)] -= 1
                if not unscored[id(row.job)]:
                    record(row.job, outcomes[id(row.job)])

        async def carry_out(batch: Batch) -> None:
            waiting, tally = {row.key: row for row in batch.rows}, Tally()
            async for page in scoring.runs.pages(batch, None):
                settle([(waiting.pop(row.key), item) for row, item in page], tally)
            settle([(row, {}) for row in waiting.values()], Tally())
            scoring.report_broken(tally)

        await scoring.run_all(batches_of(rows), carry_out)

    def _rows(self, job: Job, outcome: Outcome) -> Iterator[BatchRow]:
        """One row for each turn that an evaluator looks at, and one for the whole conversation."""
        redactor = self.scoring.context.settings.console.redactor
        # Foundry keeps what it scores, and shows it in the portal.
        transcript = job.transcript([scrubbed_part(turn, redactor) for turn in outcome.turns])
        agent = self.scoring.agents.get(job.target.config.agent) if on_foundry(job.target) else None
        groups: dict[object, list[Criterion]] = defaultdict(list)
        for position, (turn, check) in enumerate(job.case.checks()):
            result = outcome.checks[position]
            if check.spec.kind != "foundry" or not result.pending:
                continue
            inputs, evaluator = EvaluatorInputs(job, transcript, turn, agent), self.scoring.evaluator(check)
            if unsaid := for_empty_reply(check, evaluator, turn, outcome.turns[turn]):
                outcome.checks[position] = unsaid
                continue
            # Its columns have the names that its code expects, and so may not share a row.
            alone = evaluator.reads_columns and position + 1
            group = groups[None if inputs.is_conversation(check) else turn, alone]
            try:
                group.append(self.scoring.criterion(position, inputs, group))
            except Ungradable as cause:
                outcome.checks[position] = grading.without_finding(check, turn, cause)
        for criteria in filter(None, groups.values()):
            try:
                yield fitting(BatchRow.of(job, criteria, {}, in_cloud=False))
            except Ungradable as cause:
                for each in criteria:
                    outcome.checks[each.position] = grading.without_finding(each.check, each.turn, cause)


def _carried_over(outcome: Outcome) -> Outcome:
    checks = [check.model_copy(update={"carried_over": True}) for check in outcome.checks]
    return replace(outcome, checks=checks, regraded=True)
