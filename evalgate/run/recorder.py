"""Every producer of tries hands them in here: they are classified once, scrubbed and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalgate.checks.grading import awaits_evaluator
from evalgate.checks.spec import JUDGED
from evalgate.errors import TryFailed
from evalgate.model import Attempt, CaseInfo, CheckResult, Disposition, Fault, Side, TargetInfo, Turn
from evalgate.redact import Redactor
from evalgate.run.plan import Job, now
from evalgate.run.scrub import scrubbed
from evalgate.run.store import Store


@dataclass
class Outcome:
    """What one try produced, raw."""

    turns: list[Turn] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    fault: Fault | None = None
    skip_reason: str | None = None
    regraded: bool = False
    started_at: str = field(default_factory=now)

    @property
    def awaits_evaluators(self) -> bool:
        return self.fault is None and any(map(awaits_evaluator, self.checks))


class Recorder:
    def __init__(self, store: Store, redactor: Redactor) -> None:
        self.store = store
        self._redactor = redactor
        self._targets: dict[tuple[Side, str], TargetInfo] = {}
        # Stored as ungraded for now; Foundry's evaluators score them in one batch.
        self.awaiting: list[tuple[Job, Outcome]] = []

    def record(self, job: Job, outcome: Outcome) -> Attempt:
        manifest = self.store.manifest
        if (job.side, job.target.name) not in self._targets:
            self._targets[job.side, job.target.name] = job.target.info(self._redactor)
        fault = outcome.fault or _ungraded(outcome.checks)
        earlier = [entry.number for entry in self.store.evidence.tries(job.key, job.side) if entry.trial == job.trial]
        attempt = Attempt(
            case=CaseInfo(id=job.case.id, eval=job.eval.id, digest=job.case.digest),
            target=self._targets[job.side, job.target.name],
            side=job.side,
            trial=job.trial,
            try_number=max(earlier, default=0) + 1,
            regraded=outcome.regraded,
            started_at=outcome.started_at,
            disposition=_disposition(outcome, fault, strict=manifest.gate.strict),
            turns=tuple(outcome.turns),
            checks=tuple(outcome.checks),
            fault=fault,
            skip_reason=outcome.skip_reason,
        )
        stored = self.store.append(scrubbed(attempt, self._redactor, private=manifest.private))
        if outcome.awaits_evaluators:
            self.awaiting.append((job, outcome))
        return stored


def _ungraded(checks: Sequence[CheckResult]) -> Fault | None:
    for check in checks:
        if check.passed is None and check.applicable:
            by_judge = check.kind in JUDGED or check.kind == "foundry"
            message = f"`{check.name}` could not be graded"
            return TryFailed("ungraded", message, check.reason, source="judge" if by_judge else "agent").fault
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
