"""Decides the verdict from the manifest and the evidence."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.records import Manifest, Verdict
from evalgate.base.text import counted
from evalgate.gate import changes
from evalgate.gate.blocking import blocking_cases
from evalgate.gate.comparison import compare
from evalgate.gate.decision import CaseResult, Comparison, Counts, Decision, EvalResult
from evalgate.gate.edits import suite_edits, with_edits_marked
from evalgate.gate.evidence import Evidence
from evalgate.gate.gaps import gaps_in
from evalgate.gate.metrics import case_results, cost_per_trial, count, held_apart, measure, on_targets, reliability
from evalgate.gate.tags import has_any_tag, missed_floors, tag_results, unmeasured_floors
from evalgate.gate.thresholds import measured_thresholds, missed_thresholds

MOST_WARNINGS = 5


def decide(manifest: Manifest, evidence: Evidence) -> Decision:
    results = case_results(manifest.evals, evidence)
    cases, comparison = compare(manifest, evidence, [_unless_blind(case, manifest, evidence) for case in results])
    counts = count(cases)
    # A recording's repeats would multiply its totals and lower its pass rate, against bounds meant for one trial.
    bounded = _first_trials(manifest, evidence) if manifest.records_baseline else cases
    thresholds = tuple(measured_thresholds(manifest, bounded))
    below_floor = list(_below_floor(manifest, bounded))
    tags = tag_results(manifest, bounded)
    edits = suite_edits(manifest, evidence, cases)
    cases = _with_excuses(manifest, with_edits_marked(cases, edits), below_floor=bool(below_floor))
    failures = [
        *_failed_cases(manifest, cases, counts, comparison),
        *below_floor,
        *missed_floors(manifest, tags),
        *_failed_critical(manifest, cases),
        *missed_thresholds(thresholds),
        *changes.drifted(manifest, comparison, "regressed"),
    ]
    if not failures and (failures := list(_none_passed(manifest, cases, evidence))):
        cases = _with_excuses(manifest, cases, below_floor=True)
    if low_tags := [each for each in tags if each.is_below_floor]:
        cases = [replace(case, excused=False) if has_any_tag(case, low_tags) else case for case in cases]
    if failures and manifest.rules_version > 1:  # a red run spends no more trials on clearing its suspects
        cases = [replace(case, excused=False) if case.change == "undecided" else case for case in cases]
    gaps = [*gaps_in(manifest, cases, thresholds), *changes.drifted(manifest, comparison, "unsettled")]
    gaps += unmeasured_floors(manifest, tags) if counts.graded else ()
    doubts = gaps + list(_blocking_doubt(manifest, cases, comparison))

    verdict: Verdict
    if manifest.stop and manifest.stop.verdict == "invalid":
        verdict, reasons = "invalid", manifest.stop.message.splitlines()
    elif failures:
        verdict, reasons = "failed", failures + doubts
    elif doubts:
        verdict, reasons = "inconclusive", doubts
    else:
        verdict, reasons = "passed", [_why_passed(manifest, cases, counts, comparison)]
    return Decision(
        verdict=verdict,
        reasons=tuple(reasons),
        counts=counts,
        cases=tuple(cases),
        evals=tuple(_by_eval(manifest, cases)),
        metrics=measure(cases),
        thresholds=thresholds,
        comparison=comparison,
        reliability=reliability(cases),
        complete=not gaps,
        notes=tuple(_notes(manifest, evidence, cases)),
        edits=edits,
        tags=tuple(tags),
        blocking=frozenset() if verdict == "passed" else blocking_cases(manifest, cases, tags, thresholds),
    )


def _unless_blind(case: CaseResult, manifest: Manifest, evidence: Evidence) -> CaseResult:
    """A critical case has not passed if one of its checks saw nothing."""
    if not (case.eval.critical and case.disposition == "passed"):
        return case
    paths = [path for path in evidence.unmatched.get(case.target, ()) if path.startswith("tool_calls:")]
    if paths and any(entry.reads_tools for entry in case.planned):
        cause = f"`{paths[0]}` matched in no reply, so its tool calls are unknown"
    elif manifest.rules_version > 1 and (
        any(entry.skipped_a_gate for entry in case.planned) or (manifest.gate.strict and case.not_applicable)
    ):
        cause = f"`{case.not_applicable[0]}` was not applicable, and a critical case needs every gate graded"
    else:
        return case
    return replace(case, disposition="infrastructure_failure", cause=cause)


def _notes(manifest: Manifest, evidence: Evidence, cases: Sequence[CaseResult]) -> Iterator[str]:
    for name, skipped in Counter(name for case in cases for name in case.not_applicable).items():
        yield f"`{name}` was not applicable to {counted(skipped, 'case')}."
    for target in (target.name for target in manifest.targets):
        whose = f"Target `{target}`: " if len(manifest.targets) > 1 else ""
        for path in sorted(evidence.unmatched.get(target, ())):
            yield f"{whose}`{path}` matched in no reply. Check that path: checks that rest on it saw nothing."
        yield from sorted(whose + warning for name, warning in evidence.warnings if name == target)[:MOST_WARNINGS]


def _first_trials(manifest: Manifest, evidence: Evidence) -> list[CaseResult]:
    return list(case_results((planned.model_copy(update={"repeats": 1}) for planned in manifest.evals), evidence))


def _with_excuses(manifest: Manifest, cases: list[CaseResult], *, below_floor: bool) -> list[CaseResult]:
    """What becomes of failures, apart from the comparison."""
    failed = "behavior_failure"
    unmatched = manifest.gate.mode == "regression" and manifest.baseline is None and not manifest.records_baseline

    def judged(case: CaseResult) -> CaseResult:
        if case.eval.known_failure and not case.eval.critical:
            change = case.change and ("improved" if case.disposition == "passed" else "unchanged")
            return replace(case, excused=case.disposition == failed and not below_floor, change=change)
        if unmatched:
            return replace(case, must_pass="no_baseline")
        if below_floor:  # then every failure is a cause
            return replace(case, excused=False, unsettled=False)
        if manifest.records_baseline:
            return replace(case, excused=case.disposition == failed and not case.eval.critical)
        return case

    return list(map(judged, cases))


def _by_eval(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[EvalResult]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.eval.id, case.target].append(case)
    planned = {each.id: each for each in manifest.evals}
    for (eval_id, target), group in groups.items():
        excused = sum(case.excused for case in group)
        yield EvalResult(planned[eval_id], target, count(group), measure(group), excused, cost_per_trial(group))


def _failed_cases(
    manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison | None
) -> Iterator[str]:
    rules = manifest.gate
    if rules.mode == "regression":
        yield from changes.regressions(manifest, cases, comparison) if comparison else ()
        yield from changes.unexcused(manifest, cases)
        return
    failed = [case for case in cases if case.disposition == "behavior_failure" and not case.excused]
    if rules.min_pass_rate is None and failed:
        strictly = ", counting soft checks" if rules.strict else ""
        yield f"{len(failed):,} of {counted(counts.planned, 'case')} failed{on_targets(manifest, failed)}{strictly}"


def _share_failed(counts: Counts) -> str:
    return f"{counts.behavior_failure:,} of {counted(counts.planned, 'case')} failed"


def _below_floor(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[str]:
    floor = manifest.gate.min_pass_rate
    for where, own in held_apart(manifest, cases).items():
        counts = count(own)
        if floor and counts.pass_rate is not None and counts.pass_rate < floor:
            rate = math.floor(counts.pass_rate * 1000) / 1000  # never rounded up to the minimum
            shortfall = f"is below the minimum of {floor * 100:g}% ({_share_failed(counts)})"
            yield f"the pass rate of {rate:.1%}{where} {shortfall}"


def _none_passed(manifest: Manifest, cases: Sequence[CaseResult], evidence: Evidence) -> Iterator[str]:
    """What breaks everything may break a baseline too. A flaky case passes here with half of its trials."""
    whole = manifest.rules_version > 1 and not (manifest.selection.label or manifest.shard or manifest.stop)
    for where, own in held_apart(manifest, cases).items() if whole else ():
        passing = (case for case in own if case.passes and 2 * case.passes >= len(evidence.outcomes["head"][case.key]))
        if not (any(passing) or count(own).passed) and _unforeseen_failures(own):
            yield f"no case passed{where} ({_share_failed(count(own))}), and at least one must"


def _unforeseen_failures(cases: Sequence[CaseResult]) -> int:
    return sum(case.disposition == "behavior_failure" and not case.eval.known_failure for case in cases)


def _failed_critical(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[str]:
    if critical := [case for case in cases if case.eval.critical and case.disposition == "behavior_failure"]:
        yield f"{counted(len(critical), 'critical case')} failed{on_targets(manifest, critical)}"


def _blocking_doubt(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison | None) -> Iterator[str]:
    if comparison and manifest.gate.on_doubt == "inconclusive":
        of_cases = changes.undecided(manifest, cases, comparison) if manifest.gate.mode == "regression" else ()
        for doubt in (*of_cases, *changes.drifted(manifest, comparison, "undecided")):
            yield f"{doubt}, and `on_doubt` is `inconclusive`"


def _why_passed(manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison | None) -> str:
    rules = manifest.gate
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    if manifest.records_baseline:
        known = f", with {counted(counts.behavior_failure, 'known failure')}" if counts.behavior_failure else ""
        return f"recorded a baseline of {counted(counts.planned, 'case')}{known}"
    if comparison and rules.mode == "regression" and _unforeseen_failures(cases):
        return changes.why_passed(manifest, cases, counts, comparison)
    if counts.behavior_failure and rules.min_pass_rate is not None:
        return f"{passed}, which meets the minimum pass rate of {rules.min_pass_rate * 100:g}%"
    if counts.behavior_failure:
        return f"{passed}, with {counted(counts.behavior_failure, 'known failure')}"
    rest = {"skipped": counts.skipped, "that could not run": counts.infrastructure_failure}
    allowed = " and ".join(f"{number:,} {what}" for what, number in rest.items() if number)
    return f"{passed}, and the gate allows the {allowed}" if allowed else passed
