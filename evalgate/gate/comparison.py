"""Turns the findings into each case's `change`, and into the comparison that outputs show."""

from collections.abc import Sequence
from dataclasses import replace

from evalgate.base.records import BaselineInfo, Change, Manifest
from evalgate.gate.decision import CaseResult, Comparison
from evalgate.gate.deltas import deltas_of
from evalgate.gate.evidence import Evidence
from evalgate.gate.exact import Table, fisher_p
from evalgate.gate.findings import examine, unsettled
from evalgate.gate.metrics import case_results
from evalgate.gate.regression import budget_of, extra_trials
from evalgate.gate.samples import Sample, samples_of

_CLEAR_GAIN = 0.05


def compare(
    manifest: Manifest, evidence: Evidence, cases: Sequence[CaseResult]
) -> tuple[list[CaseResult], Comparison | None]:
    """The cases with what the baseline says of them. `must_pass` and `excused` are as regression mode has them."""
    baseline = manifest.baseline
    if baseline is None:
        return list(cases), None
    samples = samples_of(manifest, evidence)
    findings = examine(manifest, samples)
    regressed, together = set(findings.regressed), set(findings.fell_together)
    doubtful = unsettled(manifest, samples)
    fallen = {suite.target for suite in findings.suites if suite.change == "regressed"}
    gating, live = manifest.gate.mode == "regression", baseline.kind == "live"
    called = not live or bool(evidence.outcomes["baseline"])

    def judged(case: CaseResult) -> CaseResult:
        sample = samples[case.key]
        part_of_a_fall = case.key in together or (case.target in fallen and sample.did_worse)
        change = "regressed" if case.key in regressed else "undecided" if part_of_a_fall else _change(sample, called)
        must_pass = sample.must_pass if gating and sample.planned.trials_here else None
        blocks = must_pass or part_of_a_fall or change == "regressed" or case.eval.critical
        if gating and sample.suspect and not blocks and case.key in doubtful:
            return replace(case, change="undecided", unsettled=True)
        return replace(case, change=change, must_pass=must_pass, excused=gating and sample.suspect and not blocks)

    earlier = case_results(manifest.evals if live else baseline.evals, evidence, "baseline")
    before = {case.key: case for case in earlier if case.planned and case.key in samples}
    clocks = {(target.name, target.latency_source) for target in baseline.targets}
    same_clock = {target.name for target in manifest.targets if (target.name, target.latency_source) in clocks}
    comparison = Comparison(
        baseline_cases=before,
        deltas=deltas_of(((before[case.key], case) for case in cases if samples[case.key].compared), same_clock),
        removed=_removed(manifest, baseline),
        name=baseline.origin.branch or "the baseline",
        suites=findings.suites,
        fell_together=findings.fell_together,
        called=called,
        thin=sum(sample.thin for sample in samples.values()),
        extra_trials=extra_trials(samples),
        budget=budget_of(manifest),
    )
    return list(map(judged, cases)), comparison


def _change(sample: Sample, called: bool) -> Change:
    """Of a case whose fall is not confirmed."""
    if sample.absent:
        return "new"
    if not sample.compared:
        return "unchanged" if sample.planned.trials_here and not (called or sample.failed) else "undecided"
    if sample.failed:
        return "undecided" if sample.looks_fallen or sample.must_pass else "unchanged"
    passes_before, trials_before, passes_here, trials_here = sample.planned
    gain_p = fisher_p(Table(passes_here, trials_here, passes_before, trials_before))
    return "improved" if not passes_before or gain_p <= _CLEAR_GAIN else "unchanged"


def _removed(manifest: Manifest, baseline: BaselineInfo) -> tuple[str, ...]:
    if manifest.selection.label:  # the cases that were not selected are still there
        return ()
    kept = {case for planned in manifest.evals for case in planned.cases}
    unknown = tuple(f"{planned.id}:" for planned in manifest.evals if planned.unloadable)
    known = (planned for planned in baseline.evals if not (planned.unloadable or f"{planned.id}:".startswith(unknown)))
    return tuple(case for planned in known for case in planned.cases if case not in kept)
