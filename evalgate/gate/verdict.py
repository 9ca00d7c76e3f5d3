"""Decides the verdict from the manifest and the evidence. A failed case blocks if a violation names it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evalgate.base.manifest import Manifest, Plan, Stop
from evalgate.base.records import Verdict
from evalgate.base.text import counted
from evalgate.gate import comparison_rules, gaps, rules
from evalgate.gate.basis import basis_of
from evalgate.gate.comparison import compare
from evalgate.gate.decision import CaseResult, Comparison, Decision, EvalResult, Violation
from evalgate.gate.evidence import CaseKey, Evidence
from evalgate.gate.metrics import case_results, cost_per_trial, count, measure, reliability
from evalgate.gate.suite_edits import suite_edits, with_edits_marked
from evalgate.gate.tags import missed_floors, tag_results
from evalgate.gate.thresholds import measured_thresholds, missed_thresholds

MOST_WARNINGS = 5


def decide(manifest: Manifest, evidence: Evidence) -> Decision:
    basis = basis_of(manifest, evidence)
    manifest, evidence = basis.manifest, basis.evidence
    plan = manifest.plan
    cases = [_mark_unverified_case(case, plan, evidence) for case in case_results(plan.evals, evidence)]
    cases, comparison = compare(basis, cases)
    edits = suite_edits(manifest, evidence, cases)
    cases = [_apply_waivers(case, plan) for case in with_edits_marked(cases, edits)]

    # A baseline run's repeats would multiply its totals and lower its pass rate, against bounds meant for one trial.
    bounded = _first_trials(plan, evidence) if plan.is_baseline_run else cases
    thresholds = tuple(measured_thresholds(plan, bounded))
    tags = tuple(tag_results(plan, bounded))

    failures = [
        *rules.failed_cases(plan, cases, comparison),
        *rules.low_pass_rates(plan, bounded, cases),
        *missed_floors(plan, tags, cases),
        *rules.failed_critical_cases(plan, cases),
        *missed_thresholds(thresholds, cases),
        *comparison_rules.drifted(plan, comparison, "regressed"),
    ]
    failures = failures or list(rules.no_case_passed(manifest, cases, evidence))
    missing = list(gaps.missing_evidence(manifest, cases, thresholds, tags, comparison))
    is_cut_short = bool(failures or manifest.execution.stop) or manifest.execution.records_digest is None
    unnamed = _not_named(cases, failures + missing)
    doubts = list(comparison_rules.doubts(plan, unnamed, comparison, is_cut_short=is_cut_short))
    violations = failures + missing + doubts

    verdict: Verdict
    stop = manifest.execution.stop
    if stop and stop.verdict == "invalid":
        verdict = "invalid"
        violations = _violations_from_stop(stop, tuple(_cases_in(violations)))
    elif failures:
        verdict = "failed"
    elif violations:
        verdict = "inconclusive"
    else:
        verdict = "passed"

    cases = _with_blocking_marked(cases, violations)
    reasons = [violation.reason for violation in violations] or [_why_passed(plan, cases, comparison)]
    return Decision(
        verdict=verdict,
        violations=tuple(violations),
        reasons=tuple(reasons),
        counts=count(cases),
        cases=tuple(cases),
        evals=tuple(_by_eval(plan, cases)),
        metrics=measure(cases),
        thresholds=thresholds,
        comparison=comparison,
        reliability=reliability(cases),
        complete=not missing,
        notes=(*comparison_rules.notes(plan, cases, comparison), *_notes(plan, evidence, cases)),
        edits=edits,
        tags=tags,
    )


def _mark_unverified_case(case: CaseResult, plan: Plan, evidence: Evidence) -> CaseResult:
    """A case has not passed if its ban saw nothing, nor a critical one if a check was skipped."""
    if case.disposition != "passed" or not (case.eval.critical or evidence.unmatched.get(case.target)):
        return case
    tool_paths = [path for path in evidence.unmatched.get(case.target, ()) if path.startswith("tool_calls:")]
    skipped_required_check = any(attempt.skipped_required_check for attempt in case.planned)
    if tool_paths and any(attempt.reads_tools for attempt in case.planned):
        cause = f"`{tool_paths[0]}` matched in no reply, so its tool calls are unknown"
    elif case.eval.critical and (skipped_required_check or (plan.gate.strict and case.not_applicable)):
        cause = f"`{case.not_applicable[0]}` was not applicable, and a critical case needs each required check graded"
    else:
        return case
    return replace(case, disposition="infrastructure_failure", cause=cause)


def _apply_waivers(case: CaseResult, plan: Plan) -> CaseResult:
    """What forgives a failure, or demands a pass, apart from a comparison."""
    if case.eval.known_failure and not (case.eval.critical or case.broke_ban):
        if case.change == "new":
            case = replace(case, change="unchanged")
        return replace(case, waived=case.failed)
    if plan.is_baseline_run:
        return replace(case, waived=case.failed and not case.eval.critical)
    if plan.gate.mode == "regression" and plan.baseline is None:
        return replace(case, must_pass="no_baseline")
    return case


def _first_trials(plan: Plan, evidence: Evidence) -> list[CaseResult]:
    once = [planned.model_copy(update={"repeats": 1}) for planned in plan.evals]
    return list(case_results(once, evidence))


def _violations_from_stop(stop: Stop, cases: tuple[CaseKey, ...]) -> list[Violation]:
    """An invalid run's message has one on each line."""
    first, *others = stop.message.splitlines() or [""]
    return [Violation(first, cases, headline=stop.headline), *map(Violation, others)]


def _cases_in(violations: Iterable[Violation]) -> dict[CaseKey, None]:
    """A set, in order."""
    keys: dict[CaseKey, None] = {}
    for violation in violations:
        keys.update(dict.fromkeys(violation.cases))
    return keys


def _not_named(cases: Sequence[CaseResult], violations: Iterable[Violation]) -> list[CaseResult]:
    named = _cases_in(violations)
    return [case for case in cases if case.key not in named]


def _with_blocking_marked(cases: Sequence[CaseResult], violations: Iterable[Violation]) -> list[CaseResult]:
    named = _cases_in(violations)
    marked = []
    for case in cases:
        if case.failed and case.key in named:
            case = replace(case, blocks=True)
        marked.append(case)
    return marked


def _by_eval(plan: Plan, cases: Sequence[CaseResult]) -> Iterator[EvalResult]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.eval.id, case.target].append(case)
    evals = {planned.id: planned for planned in plan.evals}
    for (eval_id, target), group in groups.items():
        excused = sum(case.excused for case in group)
        yield EvalResult(evals[eval_id], target, count(group), measure(group), excused, cost_per_trial(group))


def _notes(plan: Plan, evidence: Evidence, cases: Sequence[CaseResult]) -> Iterator[str]:
    not_applicable = Counter(name for case in cases for name in case.not_applicable)
    for name, skipped in not_applicable.items():
        yield f"`{name}` was not applicable to {counted(skipped, 'case')}."
    for target in plan.targets:
        whose = f"Target `{target.name}`: " if len(plan.targets) > 1 else ""
        for path in sorted(evidence.unmatched.get(target.name, ())):
            yield f"{whose}`{path}` matched in no reply. Check that path: checks that rest on it saw nothing."
        warnings = sorted(warning for name, warning in evidence.warnings if name == target.name)
        for warning in warnings[:MOST_WARNINGS]:
            yield whose + warning


def _why_passed(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None) -> str:
    if plan.unaffected:
        return "no eval ran, since every changed file is under `ignore_paths`"
    gate, counts = plan.gate, count(cases)
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    known_failures = counted(counts.behavior_failure, "known failure")
    if plan.is_baseline_run:
        recorded = f"recorded a baseline of {counted(counts.planned, 'case')}"
        return (
            f"{recorded}, of which {counts.behavior_failure:,} failed a trial" if counts.behavior_failure else recorded
        )
    if comparison and (why := comparison_rules.why_passed(plan, cases, comparison, passed)):
        return why
    if counts.behavior_failure and gate.min_pass_rate is not None:
        return f"{passed}, which meets the minimum pass rate of {gate.min_pass_rate * 100:g}%"
    if counts.behavior_failure:
        return f"{passed}, with {known_failures}"

    allowed = []
    if counts.skipped:
        allowed.append(f"{counts.skipped:,} skipped")
    if counts.infrastructure_failure:
        allowed.append(f"{counts.infrastructure_failure:,} that could not run")
    if allowed:
        return f"{passed}, and the gate allows the {' and '.join(allowed)}"
    return passed
