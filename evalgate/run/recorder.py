"""Every producer of tries hands them in here: they are classified once, scrubbed and stored."""

from collections.abc import Sequence
from typing import Literal

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Attempt, CaseInfo, CheckResult, Disposition, Fault
from evalgate.base.redaction import Redactor
from evalgate.checks.catalog import grader_of, reads_tools
from evalgate.run.plan import Job
from evalgate.run.progress import Progress
from evalgate.store.folder import Store
from evalgate.store.scrub import scrubbed

_AT_FAULT: dict[str, Literal["agent", "judge", "eval"]] = {"local": "agent", "code": "eval"}  # by grader


class Recorder:
    def __init__(self, store: Store, redactor: Redactor, progress: Progress) -> None:
        self._store = store
        self._redactor = redactor
        self._progress = progress
        manifest = store.manifest
        self._targets = {("head", target.name): target for target in manifest.targets}
        if manifest.baseline:
            self._targets |= {("baseline", target.name): target for target in manifest.baseline.targets}
        self.pending: list[tuple[Job, Outcome]] = []  # stored as ungraded, until a batch grades them

    def record(self, job: Job, outcome: Outcome) -> Attempt:
        store, manifest = self._store, self._store.manifest
        fault = outcome.fault or _ungraded(outcome.checks)
        earlier = [entry.number for entry in store.evidence.tries(job.key, job.side) if entry.trial == job.trial]
        graders = set(map(grader_of, outcome.checks))
        attempt = Attempt(
            case=CaseInfo(id=job.case.id, eval=job.eval.id, digest=job.case.digest),
            target=self._targets[job.side, job.target.name],
            side=job.side,
            trial=job.trial,
            try_number=max(earlier, default=0) + 1,
            regraded=outcome.regraded,
            judges={grader: judge for grader, judge in manifest.judges.items() if grader in graders},
            reads_tools=outcome.reads_tools or any(map(reads_tools, outcome.checks)),
            started_at=outcome.started_at,
            disposition=_disposition(outcome, fault, strict=manifest.gate.strict),
            turns=tuple(outcome.all_turns),
            checks=tuple(outcome.checks),
            fault=fault,
            skip_reason=outcome.skip_reason,
            simulated_user=outcome.simulated_user,
        )
        stored = store.append(scrubbed(attempt, self._redactor, private=manifest.private))
        if outcome.pending:
            self.pending.append((job, outcome))
        return stored

    def record_last(self, job: Job, outcome: Outcome) -> None:
        """For a try that no other of its trial follows, unless a batch completes it."""
        attempt = self.record(job, outcome)
        if not outcome.pending:
            self._progress.advance(attempt.disposition)


def _ungraded(checks: Sequence[CheckResult]) -> Fault | None:
    for check in checks:
        if check.passed is None and check.applicable:
            source = _AT_FAULT.get(grader_of(check), "judge")
            return TryFailed("ungraded", f"`{check.name}` could not be graded", check.reason, source=source).fault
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
