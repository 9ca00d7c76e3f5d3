"""The rules on passes and failures. A violation of any fails the run."""

from collections.abc import Iterator, Sequence

from evalgate.base.manifest import Manifest, Plan
from evalgate.base.text import counted, percent_rounded_down
from evalgate.gate import comparison_rules
from evalgate.gate.decision import CaseResult, Comparison, Violation, keys_of
from evalgate.gate.evidence import Evidence
from evalgate.gate.metrics import count, on_targets, rate_groups


def failed_cases(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None) -> Iterator[Violation]:
    """Every case must pass, unless the gate is one on regressions or has a `min_pass_rate`."""
    gate = plan.gate
    if gate.mode == "regression":
        if comparison:
            yield from comparison_rules.regressions(plan, cases, comparison)
        yield from comparison_rules.failures_that_must_pass(plan, cases, comparison)
        return
    failed = [case for case in cases if case.failed and not case.waived]
    if failed and gate.min_pass_rate is None:
        failing_targets = {case.target for case in failed}
        if len(failing_targets) == 1:  # the sentence is then about that target alone
            cases = [case for case in cases if case.target in failing_targets]
        reason = f"{len(failed):,} of {counted(len(cases), 'case')} failed{on_targets(plan, failed)}"
        if gate.strict:
            reason += ", counting soft checks"
        yield Violation(reason, keys_of(failed))


def low_pass_rates(plan: Plan, bounded: Sequence[CaseResult], cases: Sequence[CaseResult]) -> Iterator[Violation]:
    """The rate is that of `bounded`. Below the floor, each failure on that target is a cause, forgiven or not."""
    floor = plan.gate.min_pass_rate
    if not floor:
        return
    cases_by_target = rate_groups(plan, cases)
    for where, group in rate_groups(plan, bounded).items():
        rate = count(group).pass_rate
        if rate is not None and rate < floor:
            reason = f"the pass rate of {percent_rounded_down(rate)}{where} is below the minimum of {floor * 100:g}%"
            failed = [case for case in cases_by_target[where] if case.failed]
            yield Violation(f"{reason} ({_share_failed(group)})", keys_of(failed))


def failed_critical_cases(plan: Plan, cases: Sequence[CaseResult]) -> Iterator[Violation]:
    failed = [case for case in cases if case.failed and case.eval.critical]
    if failed:
        yield Violation(f"{counted(len(failed), 'critical case')} failed{on_targets(plan, failed)}", keys_of(failed))


def no_case_passed(manifest: Manifest, cases: Sequence[CaseResult], evidence: Evidence) -> Iterator[Violation]:
    """Of a whole run. What breaks everything may break a baseline too."""
    if manifest.plan.selection.label or manifest.plan.shard or manifest.execution.stop:
        return
    for where, group in rate_groups(manifest.plan, cases).items():
        if unforeseen_failures(group) and not any(_mostly_passes(case, evidence) for case in group):
            failed = [case for case in group if case.failed]
            yield Violation(f"no case passed{where} ({_share_failed(group)}), and at least one must", keys_of(failed))


def unforeseen_failures(cases: Sequence[CaseResult]) -> list[CaseResult]:
    return [case for case in cases if case.failed and not case.eval.known_failure]


def _mostly_passes(case: CaseResult, evidence: Evidence) -> bool:
    """A flaky case does with half of its trials."""
    if case.disposition == "passed":
        return True
    return case.passes > 0 and 2 * case.passes >= len(evidence.outcomes["head"][case.key])


def _share_failed(cases: Sequence[CaseResult]) -> str:
    return f"{count(cases).behavior_failure:,} of {counted(len(cases), 'case')} failed"
