"""What is left of a run that is resumed. An answer that was paid for is graded again, and not asked for again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.frozen import frozen
from evalgate.base.records import Attempt
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import AttemptSummary
from evalgate.producers.answers import RecordedAttempt, Sent, StoredAnswer
from evalgate.store.folder import Store
from evalgate.suite.plan import Trial


@frozen
class ResumedRun:
    store: Store

    def to_grade(self, planned: Sequence[Trial]) -> list[Trial]:
        """Trials whose stored answer lacks a grade, or has another judge's."""
        return [trial for trial in self._begun_or_planned(planned) if self._needs_only_grading(trial)]

    def to_ask(self, planned: Sequence[Trial]) -> list[Trial]:
        """What never ran goes first, so that cases which always fail cannot stop every resumed run early."""
        left = [trial for trial in self._begun_or_planned(planned) if self._needs_agent(trial)]
        return sorted(left, key=lambda trial: bool(self.store.evidence.attempts(trial.key, trial.side)))

    def answer(self, trial: Trial, first: Sent) -> StoredAnswer:
        """The source for the trials of `to_grade`."""
        attempt = self._judged_record(trial)
        assert attempt
        stale = ["local", *self._replaced_graders(attempt)]
        reusable = []
        for result in attempt.checks:
            has_verdict = result.passed is not None or not result.applicable
            if has_verdict and grader_of(result) not in stale:
                reusable.append(result)
        return RecordedAttempt(trial, attempt, reusable=reusable)

    def _begun_or_planned(self, planned: Sequence[Trial]) -> Iterator[Trial]:
        """With all that a comparison began, since that never asks twice for one, graded or not."""
        yield from planned
        for first in planned:
            if first.number != 1:
                continue
            for number in self.store.evidence.trials(first.key):
                if number > first.eval.repeats:
                    yield replace(first, number=number)
            if self.store.manifest.plan.has_live_baseline:
                for number in self.store.evidence.trials(first.key, "baseline"):
                    yield replace(first, side="baseline", number=number)

    def _last_attempt(self, trial: Trial) -> AttemptSummary | None:
        return self.store.evidence.trials(trial.key, trial.side).get(trial.number)

    def _judged_record(self, trial: Trial) -> Attempt | None:
        """The whole record, which is needed only where a judge of ours may grade it."""
        last = self._last_attempt(trial)
        if last is None or trial.eval.external or not self.store.manifest.plan.judges:
            return None
        return self.store.read(last.id)

    def _replaced_graders(self, attempt: Attempt) -> list[str]:
        """Those that now have another judge."""
        judges = self.store.manifest.plan.judges
        return [grader for grader, judge in attempt.judges.items() if judges.get(grader) != judge]

    def _needs_only_grading(self, trial: Trial) -> bool:
        if self.store.manifest.plan.private or trial.eval.reads_state:
            return False
        attempt = self._judged_record(trial)
        if attempt is None or not attempt.turns:
            return False
        if any(turn.redacted or turn.unanswered for turn in attempt.turns):
            return False
        if attempt.fault:
            return attempt.fault.source == "judge"
        return bool(self._replaced_graders(attempt))

    def _needs_agent(self, trial: Trial) -> bool:
        if self._needs_only_grading(trial):
            return False
        last = self._last_attempt(trial)
        if last is None or last.disposition == "infrastructure_failure":
            return True
        attempt = self._judged_record(trial)
        if attempt is None:
            return False
        replaced = self._replaced_graders(attempt)
        if not replaced:
            return False
        # A new answer must not erase a failure that no replaced judge had a part in.
        for result in attempt.checks:
            is_gate = self.store.manifest.plan.gate.strict or not result.soft
            if is_gate and result.passed is False and grader_of(result) not in replaced:
                return False
        return True
