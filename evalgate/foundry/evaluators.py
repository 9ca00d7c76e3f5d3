"""The grader of `foundry:` checks. It scores a round's answers together, whatever target gave them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.frozen import frozen
from evalgate.base.outcome import Outcome, Transcript
from evalgate.base.records import CheckResult
from evalgate.checks import evaluation
from evalgate.checks.check import Check, Ungradable
from evalgate.foundry.batches import Batch, BatchRow, Criterion, Json, batches_of
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.scores import result_for_empty_reply
from evalgate.foundry.scoring import Scoring, Tally, refuse_if_too_large
from evalgate.foundry.usage import on_foundry
from evalgate.grading.graders import Grader, GradingContext
from evalgate.store.scrub import scrubbed_part
from evalgate.suite.plan import Trial
from evalgate.suite.types import Case


@frozen
class Evaluators(Grader):
    scoring: Scoring

    async def grade(
        self, check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
    ) -> CheckResult:
        reason = "the run ended before Foundry's evaluators scored it"
        return evaluation.make_result(check, turn, passed=None, pending=True, reason=reason)

    async def grade_pending(self, attempts: Sequence[tuple[Trial, Outcome]]) -> None:
        scoring = self.scoring
        recorder = scoring.context.recorder
        outcomes = {id(trial): _carried_over(outcome) for trial, outcome in attempts}
        rows: list[BatchRow] = []
        for trial, _ in attempts:
            rows += self._rows(trial, outcomes[id(trial)])
        unscored_rows = Counter(id(row.trial) for row in rows)
        for trial, _ in attempts:
            if not unscored_rows[id(trial)]:
                recorder.record_last(trial, outcomes[id(trial)])

        def score(row: BatchRow, item: Json, tally: Tally) -> None:
            """An attempt is recorded once its last row is scored."""
            outcome = outcomes[id(row.trial)]
            scoring.score(row, item, outcome, tally)
            unscored_rows[id(row.trial)] -= 1
            if not unscored_rows[id(row.trial)]:
                recorder.record_last(row.trial, outcome)

        async def carry_out(batch: Batch) -> None:
            waiting = {row.key: row for row in batch.rows}
            tally = Tally()
            async for page in scoring.runs.pages(batch, None):
                for row, item in page:
                    score(waiting.pop(row.key), item, tally)
            for row in waiting.values():  # a row that never came back says nothing about its evaluators
                score(row, {}, Tally())
            scoring.report_broken(tally)

        await scoring.run_all(batches_of(rows), carry_out)

    def _rows(self, trial: Trial, outcome: Outcome) -> Iterator[BatchRow]:
        """One row for each turn that an evaluator looks at, and one for the whole conversation."""
        for criteria in self._criteria_by_row(trial, outcome):
            row = BatchRow.of(trial, criteria, {}, in_cloud=False)
            try:
                refuse_if_too_large(row)
            except Ungradable as cause:
                for criterion in criteria:
                    result = evaluation.without_finding(criterion.check, criterion.turn, cause)
                    outcome.checks[criterion.position] = result
            else:
                yield row

    def _criteria_by_row(self, trial: Trial, outcome: Outcome) -> list[list[Criterion]]:
        """Groups the pending checks. One that Foundry cannot score gets its result in `outcome` at once."""
        redactor = self.scoring.context.machine.console.redactor
        # Foundry keeps what it scores, and shows it in the portal.
        transcript = Transcript([scrubbed_part(turn, redactor) for turn in outcome.turns])
        agent = None
        if on_foundry(trial.target):
            agent = self.scoring.agents.get(trial.target.config.agent)

        groups: dict[object, list[Criterion]] = defaultdict(list)
        for position, (turn, check) in enumerate(trial.case.checks()):
            if check.spec.type.grader != "evaluator" or not outcome.checks[position].pending:
                continue
            evaluator = self.scoring.evaluator(check)
            if result := result_for_empty_reply(check, evaluator, turn, outcome.turns[turn]):
                outcome.checks[position] = result
                continue
            inputs = EvaluatorInputs(trial, transcript, turn, agent)
            if evaluator.reads_columns:  # they have the names that its code expects, and so may not share a row
                group = groups["check", position]
            elif inputs.is_conversation(check):
                group = groups["conversation"]
            else:
                group = groups["turn", turn]
            try:
                group.append(self.scoring.criterion(position, inputs, group))
            except Ungradable as cause:
                outcome.checks[position] = evaluation.without_finding(check, turn, cause)
        return [group for group in groups.values() if group]


def _carried_over(outcome: Outcome) -> Outcome:
    checks = [check.model_copy(update={"carried_over": True}) for check in outcome.checks]
    return replace(outcome, checks=checks, regraded=True)
