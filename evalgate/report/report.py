"""All that an output may draw on."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from evalgate.base.records import Attempt, CheckResult, Manifest, Regraded, Selection, Verdict
from evalgate.base.text import joined, listed
from evalgate.config.options import DEFAULT_CONFIG
from evalgate.gate.decision import CaseResult, Decision, EvalResult
from evalgate.gate.evidence import Evidence
from evalgate.report.edits import edits_in_brief

WITHHELD = "(private)"
NOT_RUN = "not run: the run ended first"
HEADLINES: dict[Verdict, str] = {
    "passed": "passed",
    "failed": "failed",
    "invalid": "could not start",
    "inconclusive": "could not decide",
}


@dataclass(frozen=True)
class Miss:
    """One failed check, in the words that every output uses."""

    check: str
    expected: str
    got: str
    reason: str | None
    sent: str | None
    turn: int | None  # counted from 1; null if the conversation has only one
    soft: bool
    line: int | None


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    decision: Decision
    evidence: Evidence
    read: Callable[[str], Attempt]  # a whole record, by its id, from disk

    @property
    def title(self) -> str:
        """Also the name of the commit status. Only the whole suite may bear the bare name."""
        manifest = self.manifest
        return title_of(manifest.name, manifest.selection, manifest.regraded, baseline=manifest.records_baseline)

    @property
    def headline(self) -> str:
        targets = self.manifest.targets
        uncalled = "no agent was called" if targets and not any(target.calls_agent for target in targets) else None
        caveats = joined("; ", uncalled, edits_in_brief(self.decision.edits))
        return f"{self.title} {HEADLINES[self.decision.verdict]}" + (f" ({caveats})" if caveats else "")

    @property
    def provenance(self) -> list[str]:
        """Where the answers came from, if not from an agent in this run."""
        targets, mark = self.manifest.targets, self.manifest.regraded
        recorded = [target.name for target in targets if not target.calls_agent]
        notes = []
        if mark and mark.started_at:
            run = f"the run of {mark.started_at[:16].replace('T', ' at ')} UTC"
            commit = f", at commit `{mark.commit[:7]}`" if mark.commit else ""
            source = f"answers that were stored in `{mark.folder}` by {run}{commit}"
            notes.append(f"This grades {source}. It says nothing of the agent as it is now.")
        if 0 < len(recorded) < len(targets):
            notes.append(f"No agent was called for {listed(recorded)}: those answers are the dataset's.")
        return notes

    @property
    def notes(self) -> list[str]:
        return [*self.provenance, *self.decision.notes, *self.manifest.notes]

    def label(self, case: CaseResult) -> str:
        return f"{case.id} on {case.target}" if len(self.manifest.targets) > 1 else case.id

    def failures(self) -> list[CaseResult]:
        """The cases that failed, the weightiest first."""
        failed = (case for case in self.decision.cases if case.disposition == "behavior_failure")
        return sorted(failed, key=_weight)

    def blocking(self) -> list[CaseResult]:
        """The failures that count against the run."""
        return [case for case in self.failures() if not case.excused]

    def excused(self) -> list[CaseResult]:
        return [case for case in self.failures() if case.excused]

    def evals(self) -> list[EvalResult]:
        """First those with a failure that counts, and then those with an outage."""
        by_outage = sorted(self.decision.evals, key=lambda result: not result.counts.infrastructure_failure)
        return sorted(by_outage, key=lambda result: result.counts.behavior_failure == result.excused)

    def misses(self, case: CaseResult) -> list[Miss]:
        """The checks that failed in the try that best explains a case, gates first."""
        if case.representative_try is None:
            return []
        attempt = self.read(case.representative_try.id)
        failed = sorted((check for check in attempt.checks if check.passed is False), key=lambda check: check.soft)
        return [self._miss(attempt, check) for check in failed]

    def _miss(self, attempt: Attempt, check: CheckResult) -> Miss:
        turn = attempt.turns[check.turn] if 0 <= check.turn < len(attempt.turns) else None
        seen = attempt.turns if check.whole_conversation else [turn] if turn else []
        got = "\n\n".join(each.reply for each in seen) if check.actual is None else check.actual
        early = next((f"the model stopped early: {each.cut_short}" for each in seen if each.cut_short), None)
        private = self.manifest.private
        return Miss(
            check=check.name,
            expected=WITHHELD if private else check.expected,
            got=WITHHELD if private else got if got.strip() else "(empty)",
            reason=check.reason if early == check.reason else joined("; ", check.reason, early),
            sent=None if private or turn is None else turn.message,
            turn=check.turn + 1 if len(attempt.turns) > 1 else None,
            soft=check.soft,
            line=check.line,
        )

    def outages(self) -> dict[str, list[CaseResult]]:
        """The cases that could not run, by cause, the commonest first."""
        groups: dict[str, list[CaseResult]] = {}
        for case in self.decision.cases:
            if case.disposition == "infrastructure_failure":
                groups.setdefault(cause_of(case), []).append(case)
        return dict(sorted(groups.items(), key=lambda group: (group[0] == NOT_RUN, -len(group[1]))))

    def detail(self, case: CaseResult) -> str | None:
        """What the other side said, for a case that could not run."""
        fault = case.representative_try and self.read(case.representative_try.id).fault
        return fault.detail if fault else None

    def rerun_command(self, case: CaseResult) -> str:
        manifest = self.manifest
        words = ["evalgate", "run"]
        if manifest.config != str(DEFAULT_CONFIG):
            words += ["--config", manifest.config]
        for target in manifest.targets:
            if value := target.url or (target.location if target.protocol == "foundry" and not target.model else None):
                flag = "--url" if target.url else "--agent"
                words += [flag, value if target.name == "default" else f"{target.name}={value}"]
        words += [f"--filter={case.id}"] if case.id.startswith("-") else ["--filter", case.id]
        return shlex.join([*words, "--strict"] if manifest.gate.strict else words)


def _weight(case: CaseResult) -> tuple[bool, ...]:
    return case.excused, case.change != "regressed", not case.eval.critical, case.change == "unchanged", case.flaky


def title_of(name: str | None, selection: Selection, regraded: Regraded | None, *, baseline: bool) -> str:
    qualifier = joined("; ", "regraded" if regraded else "", "baseline" if baseline else selection.label)
    return "evalgate" + (f"/{name}" if name else "") + (f" ({qualifier})" if qualifier else "")


def cause_of(case: CaseResult) -> str:
    shown = case.representative_try
    return shown.fault.message if shown and shown.fault else case.cause or NOT_RUN
