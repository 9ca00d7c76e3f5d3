"""The producer of `execution: cloud`: Foundry calls the agent, and scores its answers in the same run."""

import asyncio
from collections.abc import Iterator, Sequence

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.checks.check import Ungradable
from evalgate.foundry.answers import turn_in
from evalgate.foundry.batches import SYSTEM, Batch, BatchRow, Criterion, Json, batches_of
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.problems import ServiceError
from evalgate.foundry.scoring import Scoring, Tally, fitting
from evalgate.run.engine import Producer
from evalgate.run.graders import Graders
from evalgate.run.plan import Job


class CloudRuns(Producer):
    pace = "batch"

    def __init__(self, scoring: Scoring, graders: Graders) -> None:
        self._scoring = scoring
        self._context = scoring.context
        self._graders = graders

    async def produce(self, jobs: Sequence[Job]) -> None:
        rows = []
        for job in jobs:
            try:
                rows.append(self._row(job))
            except Ungradable as cause:
                fault = TryFailed("eval_error", str(cause), source="eval").fault
                self._context.recorder.record_last(job, Outcome(fault=fault))
        await self._scoring.run_all(batches_of(rows), self._carry_out)

    def _row(self, job: Job) -> BatchRow:
        inputs = EvaluatorInputs(job, job.transcript(()), 0, self._scoring.agents.get(job.target.config.agent))
        criteria: list[Criterion] = []
        for position, (_, check) in enumerate(job.case.checks()):
            # One that reads columns by name stays pending, and is scored on the answer that comes back.
            if check.spec.kind == "foundry" and not self._scoring.evaluator(check).reads_columns:
                criteria.append(self._scoring.criterion(position, inputs, criteria))
        system = inputs.transcript.system
        columns = {"query": job.case.steps[0].message} | ({SYSTEM: system} if system else {})
        return fitting(BatchRow.of(job, criteria, columns, in_cloud=True))

    async def _carry_out(self, batch: Batch) -> None:
        job, tally, scoring = batch.rows[0].job, Tally(), self._scoring
        waiting = {row.key: row for row in batch.rows}
        try:
            async for page in scoring.runs.pages(batch, scoring.agents.get(job.target.config.agent)):
                queue = iter([(waiting.pop(row.key), item) for row, item in page])
                await asyncio.gather(*(self._grade(queue, tally) for _ in range(min(job.eval.concurrency, len(page)))))
            cause = self._why_missing()
            scoring.report_broken(tally)
        except ServiceError as error:
            if job.side == "head":
                raise
            self._context.note(f"The baseline excuses nothing: {error}.")
            cause = "the baseline's run in Foundry gave no results"
        for row in waiting.values():
            fault = TryFailed("bad_reply", cause, retryable=True).fault
            self._context.recorder.record_last(row.job, Outcome(fault=fault))

    async def _grade(self, queue: Iterator[tuple[BatchRow, Json]], tally: Tally) -> None:
        for row, item in queue:
            job, outcome = row.job, Outcome()
            try:
                turn = turn_in(item, row.item["query"], job.target.config)
            except TryFailed as failure:
                outcome.note(failure)
            else:
                outcome.turns.append(job.target.as_recorded(turn, job.case, {}, after_reset=False))
                await self._graders.grade_case(job, outcome)
                self._scoring.score(row, item, outcome, tally)
            self._context.recorder.record_last(job, outcome)

    def _why_missing(self) -> str:
        pinned = self._context.suite.config.foundry.dataset_sync.version
        hint = f"; if the rows have changed since version `{pinned}` was uploaded, choose another" if pinned else ""
        return f"Foundry returned no row for this case{hint}"
