"""All that an output may draw on."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from evalgate.base.records import Attempt, Manifest, Regraded, Selection, Verdict
from evalgate.base.text import CODE_SPAN, joined, listed
from evalgate.config.options import DEFAULT_CONFIG
from evalgate.gate.decision import CaseResult, Decision, EvalResult
from evalgate.gate.evidence import Evidence, Try
from evalgate.gate.metrics import on_targets
from evalgate.report.causes import Cause, failure_causes, outage_causes
from evalgate.report.edits import edits_in_brief
from evalgate.report.misses import Miss, misses_in

NOT_RUN = "the run ended before it got to this case"
_MOST_TRIALS_READ = 10
HEADLINES: dict[Verdict, str] = {
    "passed": "passed",
    "failed": "failed",
    "invalid": "could not start",
    "inconclusive": "could not decide",
}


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

    def spread(self, cause: Cause) -> str:
        """Such as " (2 on `a`, 1 on `b`)"; empty where the example's label says it all."""
        is_spread = any(case.target != cause.cases[0].target for case in cause.cases)
        return on_targets(self.manifest, cause.cases) if is_spread else ""

    def cases_named_in(self, sentences: Iterable[str]) -> set[str]:
        quoted = {name for sentence in sentences for name in CODE_SPAN.findall(sentence)}
        return {case.id for case in self.decision.cases if case.id in quoted} if quoted else set()

    @cached_property
    def failures(self) -> list[CaseResult]:
        """The cases that failed, the weightiest first."""
        failed = (case for case in self.decision.cases if case.disposition == "behavior_failure")
        return sorted(failed, key=lambda case: (not self.blocks(case), _weight(case)))

    def blocks(self, case: CaseResult) -> bool:
        return case.key in self.decision.blocking

    @cached_property
    def blocking(self) -> list[Cause]:
        return self._causes([case for case in self.failures if self.blocks(case)])

    @cached_property
    def tolerated(self) -> list[Cause]:
        """The failures that do not block."""
        return self._causes([case for case in self.failures if not self.blocks(case)])

    def _causes(self, cases: list[CaseResult]) -> list[Cause]:
        def counting(case: CaseResult) -> list[Miss]:
            return [miss for miss in self.misses(case) if self.manifest.gate.strict or not miss.soft]

        return sorted(failure_causes(cases, counting), key=lambda cause: _weight(cause.cases[0])[:3])

    @cached_property
    def outages(self) -> list[Cause]:
        lost = [case for case in self.decision.cases if case.disposition == "infrastructure_failure"]
        causes = outage_causes(lost, lambda case: (cause_of(case), self.detail(case)))
        return sorted(causes, key=lambda cause: cause_of(cause.cases[0]) == NOT_RUN)

    def evals(self) -> list[EvalResult]:
        """First those with a failure that counts, and then those with an outage."""
        by_outage = sorted(self.decision.evals, key=lambda result: not result.counts.infrastructure_failure)
        return sorted(by_outage, key=lambda result: result.counts.behavior_failure == result.excused)

    def misses(self, case: CaseResult, *, compared: bool = False) -> list[Miss]:
        """The checks that failed in any trial, gates first; if `compared`, with what the baseline got."""
        if case.representative_try is None:
            return []
        before = self.baseline_try(case) if compared else None
        baseline = self.read(before.id) if before else None
        alike = (entry for entry in case.planned if entry.disposition == case.disposition)
        # Trials with the same scores failed the same checks, so one record of each kind is enough.
        kinds = {entry.scores: entry for entry in alike if entry.scores != case.representative_try.scores}
        found: list[Miss] = []
        for entry in (case.representative_try, *islice(kinds.values(), _MOST_TRIALS_READ)):
            misses = misses_in(self.read(entry.id), private=self.manifest.private, baseline=baseline)
            seen = {miss.place for miss in found}
            found += (miss for miss in misses if miss.place not in seen)
        return sorted(found, key=lambda miss: miss.soft)

    def baseline_try(self, case: CaseResult) -> Try | None:
        """One that went as most of the baseline's trials did. An edited case was asked something else there."""
        trials = self.evidence.trials(case.key, "baseline").values() if case.change != "new" else ()
        passed = [entry for entry in trials if entry.disposition == "passed"]
        failed = [entry for entry in trials if entry.disposition == "behavior_failure"]
        return next(iter(max(passed, failed, key=len) or trials), None)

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
