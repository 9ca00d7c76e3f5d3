"""All that an output may draw on."""

import shlex
from collections.abc import Callable
from functools import cached_property

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Manifest, Regraded, Selection
from evalgate.base.records import EXIT_CODES, Attempt, ExternalTest, TargetInfo, Verdict
from evalgate.base.text import listed
from evalgate.config.options import DEFAULT_CONFIG
from evalgate.gate.decision import CaseResult, Decision, EvalResult
from evalgate.gate.evidence import AttemptSummary, CaseKey, Evidence
from evalgate.gate.metrics import on_targets
from evalgate.report.causes import Cause, failure_causes, outage_causes
from evalgate.report.edits import edits_in_brief
from evalgate.report.misses import Miss, misses_in, place_of, traceback_of
from evalgate.report.moves import Move, moves_of

NOT_RUN = "the run ended before it got to this case"
_MOST_OTHER_TRIALS_READ = 10
HEADLINES: dict[Verdict, str] = {
    "passed": "passed",
    "failed": "failed",
    "invalid": "could not start",
    "inconclusive": "could not decide",
}


@frozen
class Report:
    manifest: Manifest
    decision: Decision
    evidence: Evidence
    read: Callable[[str], Attempt]  # a whole record, by its id, from disk
    read_images: Callable[[], dict[str, str]] = dict  # in base64, by their digests

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.decision.verdict]

    @property
    def has_several_targets(self) -> bool:
        return len(self.manifest.plan.targets) > 1

    @property
    def has_trials(self) -> bool:
        """False for a run that ended before its first trial."""
        return any(case.planned for case in self.decision.cases)

    @property
    def title(self) -> str:
        """Also the name of the commit status. Only the whole suite may bear the bare name."""
        plan = self.manifest.plan
        return title_of(self.manifest.presentation.name, plan.selection, plan.regraded, baseline=plan.is_baseline_run)

    @property
    def headline(self) -> str:
        targets = self.manifest.plan.targets
        caveats = []
        if targets and not any(target.calls_agent for target in targets):
            caveats.append("no agent was called")
        if edits := edits_in_brief(self.decision.edits):
            caveats.append(edits)
        return with_remarks(f"{self.title} {HEADLINES[self.decision.verdict]}", caveats)

    @property
    def provenance(self) -> list[str]:
        """Where the answers came from, if not from an agent in this run."""
        plan = self.manifest.plan
        notes = []
        if plan.regraded and plan.regraded.started_at:
            run = f"the run of {day_and_time(plan.regraded.started_at)}"
            if plan.regraded.commit:
                run += f", at commit `{plan.regraded.commit[:7]}`"
            source = f"answers that were stored in `{plan.regraded.folder}` by {run}"
            notes.append(f"This grades {source}. It says nothing of the agent as it is now.")
        recorded = [target.name for target in plan.targets if not target.calls_agent]
        if 0 < len(recorded) < len(plan.targets):
            notes.append(f"No agent was called for {listed(recorded)}: those answers are the dataset's.")
        return notes

    @property
    def notes(self) -> list[str]:
        return [*self.provenance, *self.decision.notes, *self.manifest.presentation.notes]

    @property
    def cases_named_in_reasons(self) -> set[str]:
        """The ids of the cases that the verdict's reasons spell out."""
        ids = set()
        for violation in self.decision.violations:
            for case_id, _ in violation.named:
                ids.add(case_id)
        return ids

    def label(self, case: CaseResult) -> str:
        if self.has_several_targets:
            return f"{case.id} on {case.target}"
        return case.id

    def spread(self, cause: Cause) -> str:
        """Such as " (2 on `a`, 1 on `b`)"; empty for one case, whose label says it."""
        if len(cause.cases) == 1:
            return ""
        return on_targets(self.manifest.plan, cause.cases)

    @cached_property
    def moves(self) -> dict[CaseKey, list[Move]]:
        return moves_of(self.decision)

    @cached_property
    def failures(self) -> list[CaseResult]:
        """The cases that failed, the weightiest first."""
        failed = [case for case in self.decision.cases if case.failed]
        return sorted(failed, key=lambda case: (*_weight(case), case.change == "unchanged", case.flaky))

    @cached_property
    def blocking(self) -> list[Cause]:
        """The failures that block, by cause."""
        return self._causes([case for case in self.failures if case.blocks])

    @cached_property
    def tolerated(self) -> list[Cause]:
        """The failures that do not block, by cause."""
        return self._causes([case for case in self.failures if case.excused])

    def _causes(self, cases: list[CaseResult]) -> list[Cause]:
        causes = failure_causes(cases, self._misses_that_count)
        return sorted(causes, key=lambda cause: _weight(cause.cases[0]))

    def _misses_that_count(self, case: CaseResult) -> list[Miss]:
        return [miss for miss in self.misses(case) if self.manifest.plan.gate.strict or not miss.soft]

    @cached_property
    def outages(self) -> list[Cause]:
        """The cases that could not run, by cause. Those that the run never got to come last."""
        lost = [case for case in self.decision.cases if case.disposition == "infrastructure_failure"]
        causes = outage_causes(lost, cause_of, self.detail)
        return sorted(causes, key=lambda cause: cause_of(cause.cases[0]) == NOT_RUN)

    def evals(self) -> list[EvalResult]:
        """First those with a failure that needs attention, and then those with an outage."""
        failing = {(case.eval.id, case.target) for case in self.failures if needs_attention(case)}

        def rank(result: EvalResult) -> tuple[bool, bool]:
            return (result.eval.id, result.target) not in failing, not result.counts.infrastructure_failure

        return sorted(self.decision.evals, key=rank)

    def misses(self, case: CaseResult, *, compared: bool = False) -> list[Miss]:
        """The checks that failed in any trial, gates first; if `compared`, with what the baseline got."""
        attempts = _distinct_attempts(case)
        if not attempts:
            return []
        baseline = None
        if compared and (before := self.baseline_attempt(case)):
            baseline = self.read(before.id)

        by_check: dict[str, Miss] = {}
        for attempt in attempts:
            for miss in misses_in(self.read(attempt.id), private=self.manifest.plan.private, baseline=baseline):
                by_check.setdefault(miss.check_id, miss)
        return sorted(by_check.values(), key=lambda miss: miss.soft)

    def baseline_attempt(self, case: CaseResult) -> AttemptSummary | None:
        """A pass to stand beside a failure, or else an attempt that went as most of the baseline's trials did."""
        trials = list(self.evidence.trials(case.key, "baseline").values())
        passed = [attempt for attempt in trials if attempt.disposition == "passed"]
        failed = [attempt for attempt in trials if attempt.disposition == "behavior_failure"]
        if passed and case.failed:
            return passed[0]
        if len(failed) > len(passed):
            return failed[0]
        if passed:
            return passed[0]
        if trials:
            return trials[0]
        return None

    def detail(self, case: CaseResult) -> str | None:
        """What the other side said, for a case that could not run."""
        attempt = case.representative_attempt
        if attempt is None:
            return None
        fault = self.read(attempt.id).fault
        return fault.detail if fault else None

    def external_test(self, case: CaseResult) -> ExternalTest | None:
        attempt = case.representative_attempt
        if attempt is None:
            return None
        return self.read(attempt.id).test

    def failed_at(self, case: CaseResult) -> str | None:
        """The file and line, for an external suite's test."""
        return place_of(self.external_test(case))

    def traceback(self, case: CaseResult) -> str | None:
        attempt = case.representative_attempt
        if attempt is None:
            return None
        return traceback_of(self.read(attempt.id))

    def skip_reason(self, case: CaseResult) -> str:
        attempt = case.representative_attempt
        if attempt is None:
            return ""
        return self.read(attempt.id).skip_reason or ""

    def rerun_command(self, case: CaseResult) -> str:
        plan = self.manifest.plan
        config = self.manifest.presentation.config
        words = ["evalgate", "run"]
        if config != str(DEFAULT_CONFIG):
            words += ["--config", config]
        for target in plan.targets:
            words += _flag_that_reaches(target)
        if case.id.startswith("-"):  # or it would be read as a flag
            words.append(f"--filter={case.id}")
        else:
            words += ["--filter", case.id]
        if plan.gate.strict:
            words.append("--strict")
        if plan.private:
            words.append("--no-private")
        return shlex.join(words)


def needs_attention(case: CaseResult) -> bool:
    """Whether it is a failure that blocks, or that only `min_pass_rate` allows.

    Outputs explain these in full. The other failures were foreseen, by a baseline, a recording or `known_failure`.
    """
    return case.blocks or (case.failed and not case.waived)


def missed_a_soft_check(case: CaseResult) -> bool:
    """Whether it passed in spite of a soft check that failed."""
    return case.disposition == "passed" and any(attempt.soft_misses for attempt in case.planned)


def cause_of(case: CaseResult) -> str:
    """Why the case could not run, in our own words."""
    attempt = case.representative_attempt
    if attempt and attempt.fault:
        return attempt.fault.message
    return case.cause or NOT_RUN


def title_of(name: str | None, selection: Selection, regraded: Regraded | None, *, baseline: bool) -> str:
    title = "evalgate"
    if name:
        title += f"/{name}"
    qualifiers = []
    if regraded:
        qualifiers.append("regraded")
    if baseline:
        qualifiers.append("baseline")
    elif selection.label:
        qualifiers.append(selection.label)
    return with_remarks(title, qualifiers)


def with_remarks(text: str, remarks: list[str]) -> str:
    """Such as "evalgate (regraded; tag smoke)"."""
    if not remarks:
        return text
    return f"{text} ({'; '.join(remarks)})"


def day_and_time(stored: str) -> str:
    """Such as "2026-01-05 at 09:30 UTC"."""
    return f"{stored[:16].replace('T', ' at ')} UTC"


def _weight(case: CaseResult) -> tuple[bool, ...]:
    """A key that sorts the weightiest failure first."""
    return not case.blocks, not needs_attention(case), case.change != "regressed", not case.eval.critical


def _distinct_attempts(case: CaseResult) -> list[AttemptSummary]:
    """The representative attempt, and others that ended as it did but with other scores.

    Trials with the same scores failed the same checks, so one record of each kind is enough to read.
    """
    representative = case.representative_attempt
    if representative is None:
        return []
    by_scores = {}
    for attempt in case.planned:
        if attempt.disposition == case.disposition and attempt.scores != representative.scores:
            by_scores[attempt.scores] = attempt
    others = list(by_scores.values())
    return [representative, *others[:_MOST_OTHER_TRIALS_READ]]


def _flag_that_reaches(target: TargetInfo) -> list[str]:
    """The flag and its value; empty for a target that has no address."""
    if target.url:
        flag = "--url"
        address = target.url
    elif target.protocol == "foundry" and target.location and not target.model:
        flag = "--agent"
        address = target.location
    else:
        return []
    if target.name == "default":
        return [flag, address]
    return [flag, f"{target.name}={address}"]
