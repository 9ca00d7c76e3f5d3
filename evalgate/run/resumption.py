"""What is left of a run that is resumed. An answer that was paid for is graded again, and not asked for again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evalgate.base.records import Attempt
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import Try
from evalgate.run.context import RunContext
from evalgate.run.plan import Job
from evalgate.run.replay import Replay
from evalgate.targets.agent import Agent


@dataclass(frozen=True)
class Resumption:
    run: RunContext

    def to_grade(self, planned: Sequence[Job]) -> list[Job]:
        """Trials whose stored answer lacks a grade, or has another judge's."""
        return [job for job in self._trials(planned) if self._needs_only_grading(job)]

    def to_ask(self, planned: Sequence[Job]) -> list[Job]:
        """What never ran goes first, so that cases which always fail cannot stop every resumed run early."""
        left = [job for job in self._trials(planned) if self._needs_agent(job)]
        return sorted(left, key=lambda job: bool(self.run.store.evidence.tries(job.key, job.side)))

    def agent_for(self, job: Job) -> Agent:
        attempt = self._last_record(job)
        assert attempt
        current = (check for check in attempt.checks if grader_of(check) not in ("local", *self._replaced(attempt)))
        return Replay(job, lambda *_: [attempt], tuple(current))

    def _trials(self, planned: Sequence[Job]) -> Iterator[Job]:
        """The planned ones, and all that a comparison began: it never asks twice for one, graded or not."""
        evidence, baselines = self.run.store.evidence, self.run.suite.baseline_targets
        yield from planned
        for job in (job for job in planned if job.trial == 1):
            yield from (replace(job, trial=trial) for trial in evidence.trials(job.key) if trial > job.eval.repeats)
            for trial in evidence.trials(job.key, "baseline") if job.target.name in baselines else ():
                yield replace(job, target=baselines[job.target.name], side="baseline", trial=trial)

    def _last(self, job: Job) -> Try | None:
        return self.run.store.evidence.trials(job.key, job.side).get(job.trial)

    def _last_record(self, job: Job) -> Attempt | None:
        """Only a case that our own judge may grade needs to read it."""
        last, store = self._last(job), self.run.store
        return store.read(last.id) if last and store.manifest.judges and not job.eval.harness else None

    def _replaced(self, attempt: Attempt) -> list[str]:
        """The graders that now have another judge."""
        return [name for name, judge in attempt.judges.items() if self.run.store.manifest.judges.get(name) != judge]

    def _needs_only_grading(self, job: Job) -> bool:
        attempt = self._last_record(job)
        if not (attempt and attempt.turns) or self.run.store.manifest.private or job.eval.reads_state:
            return False
        whole = not any(turn.redacted or turn.unanswered for turn in attempt.turns)
        return whole and (attempt.fault.source == "judge" if attempt.fault else bool(self._replaced(attempt)))

    def _needs_agent(self, job: Job) -> bool:
        last, attempt = self._last(job), self._last_record(job)
        if self._needs_only_grading(job):
            return False
        if last is None or last.disposition == "infrastructure_failure":
            return True
        if attempt is None or not (replaced := self._replaced(attempt)):
            return False
        # A new answer must not erase a failure that no replaced judge had a part in.
        gates = (check for check in attempt.checks if self.run.suite.gate.strict or not check.soft)
        return all(check.passed is not False or grader_of(check) in replaced for check in gates)
