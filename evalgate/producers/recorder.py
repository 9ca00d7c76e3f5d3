"""Every producer hands its attempts in here: they are classified once, scrubbed and stored."""

from collections.abc import Sequence
from typing import Literal

from evalgate.base.outcome import Outcome
from evalgate.base.records import Attempt, CaseInfo, CheckResult, Disposition, Fault
from evalgate.base.redaction import Redactor
from evalgate.checks.catalog import grader_of, reads_tools
from evalgate.producers.progress import Progress
from evalgate.store.folder import Store
from evalgate.store.scrub import scrubbed
from evalgate.suite.plan import Trial

_AT_FAULT: dict[str, Literal["agent", "judge", "eval"]] = {"local": "agent", "code": "eval"}  # by grader


class Recorder:
    def __init__(self, store: Store, redactor: Redactor, progress: Progress) -> None:
        self._store = store
        self._redactor = redactor
        self._progress = progress
        plan = store.manifest.plan
        self._targets = {("head", target.name): target for target in plan.targets}
        if plan.baseline:
            self._targets |= {("baseline", target.name): target for target in plan.baseline.targets}
        self.pending: list[tuple[Trial, Outcome]] = []  # stored as ungraded, until a batch grades them

    def record(self, trial: Trial, outcome: Outcome) -> Attempt:
        plan = self._store.manifest.plan
        fault = outcome.fault or _first_ungraded(outcome.checks)
        graders = {grader_of(check) for check in outcome.checks}
        attempt = Attempt(
            case=CaseInfo(id=trial.case.id, eval=trial.eval.id, digest=trial.case.digest),
            target=self._targets[trial.side, trial.target.name],
            side=trial.side,
            trial=trial.number,
            number=self._next_number(trial),
            regraded=outcome.regraded,
            judges={grader: judge for grader, judge in plan.judges.items() if grader in graders},
            reads_tools=_rests_on_tool_calls(trial, outcome),
            started_at=outcome.started_at,
            disposition=_disposition(outcome, fault, strict=plan.gate.strict),
            turns=tuple(outcome.transcript.all_turns),
            checks=tuple(outcome.checks),
            fault=fault,
            skip_reason=outcome.skip_reason,
            simulated_user=outcome.simulated_user,
            test=outcome.test,
        )
        stored = self._store.append(scrubbed(attempt, self._redactor, private=plan.private))
        if not plan.private:
            for turn in attempt.turns:
                if turn.files:
                    self._store.images.keep(trial.case.files_of(turn), passed=attempt.disposition == "passed")
        if outcome.pending:
            self.pending.append((trial, outcome))
        return stored

    def record_last(self, trial: Trial, outcome: Outcome) -> None:
        """For an attempt that no other of its trial follows, unless a batch completes it."""
        attempt = self.record(trial, outcome)
        if not outcome.pending:
            self._progress.advance(attempt.disposition)

    def _next_number(self, trial: Trial) -> int:
        last = self._store.evidence.trials(trial.key, trial.side).get(trial.number)
        return last.number + 1 if last else 1


def _rests_on_tool_calls(trial: Trial, outcome: Outcome) -> bool:
    if outcome.reads_tools or any(reads_tools(result) for result in outcome.checks):
        return True
    return any(check.spec.reads_calls for _, check in trial.case.checks())


def _first_ungraded(checks: Sequence[CheckResult]) -> Fault | None:
    for check in checks:
        if check.passed is None and check.applicable:
            source = _AT_FAULT.get(grader_of(check), "judge")
            message = f"`{check.name}` could not be graded"
            return Fault(source=source, category="ungraded", retryable=False, message=message, detail=check.reason)
    return None


def _disposition(outcome: Outcome, fault: Fault | None, *, strict: bool) -> Disposition:
    gates = [check for check in outcome.checks if strict or not check.soft]
    # First, so that neither a later outage nor a skip erases a wrong answer or earns it a retry.
    if any(check.passed is False for check in gates):
        return "behavior_failure"
    if fault:
        return "infrastructure_failure"
    if outcome.skip_reason is not None or not any(check.applicable for check in gates or outcome.checks):
        return "skipped"
    return "passed"
