"""The producer of `execution: cloud`: Foundry calls the agent, and scores its answers in the same run."""

import asyncio
from collections.abc import Iterator, Sequence

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome, Transcript
from evalgate.checks.check import Ungradable
from evalgate.foundry.answers import turn_in
from evalgate.foundry.batches import SYSTEM, Batch, BatchRow, Criterion, Json, batches_of
from evalgate.foundry.failures import ServiceError
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.scoring import Scoring, Tally, refuse_if_too_large
from evalgate.grading.grade import grade
from evalgate.grading.graders import Graders
from evalgate.producers.producer import Producer
from evalgate.suite.plan import Trial


class CloudRuns(Producer):
    pace = "batch"

    def __init__(self, scoring: Scoring, graders: Graders) -> None:
        self._scoring = scoring
        self._context = scoring.context
        self._graders = graders

    async def produce(self, trials: Sequence[Trial]) -> None:
        rows = []
        for trial in trials:
            try:
                rows.append(self._row(trial))
            except Ungradable as cause:
                fault = AttemptFailed("eval_error", str(cause), source="eval").fault
                self._context.recorder.record_last(trial, Outcome(fault=fault))
        await self._scoring.run_all(batches_of(rows), self._carry_out)

    def _row(self, trial: Trial) -> BatchRow:
        agent = self._scoring.agents.get(trial.target.config.agent)
        inputs = EvaluatorInputs(trial, Transcript(()), 0, agent)
        criteria: list[Criterion] = []
        for position, (_, check) in enumerate(trial.case.checks()):
            # An evaluator that reads columns by name stays pending, and is scored on the answer that comes back.
            if check.spec.type.grader == "evaluator" and not self._scoring.evaluator(check).reads_columns:
                criteria.append(self._scoring.criterion(position, inputs, criteria))
        columns = {"query": trial.case.steps[0].message}
        if system := trial.system:
            columns[SYSTEM] = system
        row = BatchRow.of(trial, criteria, columns, in_cloud=True)
        refuse_if_too_large(row)
        return row

    async def _carry_out(self, batch: Batch) -> None:
        trial = batch.rows[0].trial
        agent = self._scoring.agents.get(trial.target.config.agent)
        tally = Tally()
        waiting = {row.key: row for row in batch.rows}
        try:
            async for page in self._scoring.runs.pages(batch, agent):
                queue = iter([(waiting.pop(row.key), item) for row, item in page])
                workers = min(trial.eval.concurrency, len(page))
                await asyncio.gather(*(self._grade(queue, tally) for _ in range(workers)))
            cause = self._why_missing()
            self._scoring.report_broken(tally)
        except ServiceError as error:
            if trial.side == "head":
                raise
            self._context.note(f"The baseline excuses nothing: {error}.")
            cause = "the baseline's run in Foundry gave no results"
        for row in waiting.values():
            fault = AttemptFailed("bad_reply", cause, retryable=True).fault
            self._context.recorder.record_last(row.trial, Outcome(fault=fault))

    async def _grade(self, queue: Iterator[tuple[BatchRow, Json]], tally: Tally) -> None:
        for row, item in queue:
            trial = row.trial
            outcome = Outcome()
            try:
                turn = turn_in(item, row.item["query"], trial.target.config)
            except AttemptFailed as failure:
                outcome.fail(failure)
            else:
                outcome.turns.append(trial.target.as_recorded(turn, trial.case, {}, after_reset=False))
                grading = self._context.grading_context(trial.eval, self._graders)
                outcome.checks += await grade(trial.case, outcome.transcript, grading)
                self._scoring.score(row, item, outcome, tally)
            self._context.recorder.record_last(trial, outcome)

    def _why_missing(self) -> str:
        cause = "Foundry returned no row for this case"
        if version := self._context.suite.config.foundry.dataset_sync.version:
            return f"{cause}; if the rows have changed since version `{version}` was uploaded, choose another"
        return cause
