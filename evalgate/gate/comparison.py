"""Turns the findings into each case's `change`, and into the comparison that outputs show."""

from collections.abc import Sequence
from dataclasses import replace

from evalgate.base.records import Change, Manifest
from evalgate.gate.budget import budget_of, extra_trials
from evalgate.gate.decision import CaseResult, Comparison
from evalgate.gate.deltas import deltas_of
from evalgate.gate.drift import drifts_of
from evalgate.gate.edits import removed_from
from evalgate.gate.evidence import Evidence
from evalgate.gate.exact import Table, fisher_p
from evalgate.gate.findings import examine, unsettled
from evalgate.gate.metrics import case_results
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
    whole = {suite.target for suite in findings.suites}  # with a guide, others ran only their failures there

    def judged(case: CaseResult) -> CaseResult:
        sample = samples[case.key]
        part_of_a_fall = case.key in together or (case.target in fallen and sample.did_worse)
        asked = called and not (manifest.guide and sample.awaits_baseline)
        change = "regressed" if case.key in regressed else "undecided" if part_of_a_fall else _change(sample, asked)
        must_pass = sample.must_pass if gating and sample.planned.trials_here else None
        blocks = must_pass or part_of_a_fall or change == "regressed" or case.eval.critical
        if gating and sample.suspect and not blocks and case.key in doubtful:
            return replace(case, change="undecided", unsettled=True)
        return replace(case, change=change, must_pass=must_pass, excused=gating and sample.suspect and not blocks)

    earlier = case_results(manifest.evals if live else baseline.evals, evidence, "baseline")
    before = {case.key: case for case in earlier if case.key in samples}
    # Also where a live baseline gave nothing, since a watched figure then lacks its evidence.
    comparable = (case for case in cases if samples[case.key].planned.trials_here and not samples[case.key].absent)
    pairs = [(before[case.key], case) for case in comparable if case.target in whole or manifest.gate.watch]
    clocks = {(target.name, target.latency_source) for target in baseline.targets}
    same_clock = {target.name for target in manifest.targets if (target.name, target.latency_source) in clocks}
    comparison = Comparison(
        baseline_cases={key: case for key, case in before.items() if case.planned},
        deltas=deltas_of(pairs, same_clock),
        drifts=tuple(
            drift
            for name in (target.name for target in manifest.targets)
            for drift in drifts_of(
                manifest, name, [pair for pair in pairs if pair[1].target == name], same_clock=name in same_clock
            )
        ),
        removed=removed_from(manifest),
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
