"""Says which baseline decides. A live one excuses a failure only where it is the base branch as that really is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalgate.base.frozen import frozen
from evalgate.base.manifest import AdvisoryBaseline, BaselineInfo, Flaw, LiveSide, Manifest, Plan
from evalgate.gate.decision import OutsideChange
from evalgate.gate.evidence import FAIL, PASS, CaseKey, Evidence
from evalgate.gate.exact import Table, stratified_p
from evalgate.gate.samples import Sample, Samples, samples_of
from evalgate.gate.significance import RECORD_SHARE, holds_against_record, level_of_passes

CHECKED_TRIALS = 6  # of a live baseline, where a failed case's results there disagree with the record
_TOLERANCE = 0.1  # of the record's pass rate: a provider's bad hour should block nobody
_WORTH_CHECKING_P = 0.2

_UNDER_TEST = Flaw(
    cause="it is the very tree under test, and fails most cases", advice="Give `baseline-ref` the base branch"
)
_ADD_REF = "Give `baseline-ref` beside its address"

Outcomes = Mapping[str, str]  # a stored run's, by case


@frozen
class Basis:
    """The run as the gate and the outputs see it: where a live baseline is set aside, a stored one takes its place."""

    manifest: Manifest
    evidence: Evidence
    flaw: Flaw | None = None  # why it is set aside
    outside_changes: tuple[OutsideChange, ...] = ()


def basis_of(manifest: Manifest, evidence: Evidence) -> Basis:
    side = manifest.execution.live_side
    if side is None or not manifest.plan.has_live_baseline:
        return Basis(manifest, evidence)
    if side.flaw:
        return _set_aside(manifest, evidence, side, side.flaw)

    plan = manifest.plan
    by_target = _by_target(samples_of(manifest, evidence))
    changes = []
    for target, samples in by_target.items():
        if flaw := _plain_flaw(plan, side, target, samples):
            return _set_aside(manifest, evidence, side, flaw)
        if _fell_from_record(plan, samples):
            accepted = _agrees(plan.later_record, target, samples)
            changes.append(OutsideChange(target, _fall(samples, _outcomes(plan.advisory, target)), accepted))
            if not accepted:
                continue
        if flaw := _shown_flaw(plan, side, target, samples):
            return _set_aside(manifest, evidence, side, flaw)
    return Basis(manifest, evidence, outside_changes=tuple(changes))


def cases_to_check(manifest: Manifest, evidence: Evidence, only: Mapping[CaseKey, object]) -> Samples:
    """The failed cases that need CHECKED_TRIALS on the live baseline, to tell whether it disagrees with the record."""
    plan, side = manifest.plan, manifest.execution.live_side
    if side is None or side.flaw or not (plan.has_live_baseline and _record_of(plan)):
        return {}
    wanted: dict[CaseKey, Sample] = {}
    for target, samples in _by_target(samples_of(manifest, evidence, only)).items():
        if _plain_flaw(plan, side, target, samples):
            return {}
        if _fell_from_record(plan, samples):
            continue
        if _may_have_fallen_from_record(plan, samples):
            wanted |= _failed_with_record(samples)
        elif side.lacks or side.shares:
            wanted |= _failing_against_records(plan, samples)
    return {key: sample for key, sample in wanted.items() if len(sample.baseline) < CHECKED_TRIALS}


def _by_target(samples: Samples) -> dict[str, dict[CaseKey, Sample]]:
    groups: dict[str, dict[CaseKey, Sample]] = defaultdict(dict)
    for (case, target), sample in samples.items():
        if not sample.known_failure:
            groups[target][case, target] = sample
    return groups


def _record_of(plan: Plan) -> AdvisoryBaseline | None:
    """The stored run beside the live baseline, if it could be a baseline by itself."""
    record = plan.advisory
    if record and record.gate and record.gate.strict == plan.gate.strict:
        return record
    return None


def _set_aside(manifest: Manifest, evidence: Evidence, side: LiveSide, flaw: Flaw) -> Basis:
    record = _record_of(manifest.plan)
    if record is None:
        flawed = manifest.with_execution(live_side=side.model_copy(update={"flaw": flaw}))
        return Basis(flawed, evidence.with_baseline(None), flaw)
    stored = BaselineInfo(**{name: getattr(record, name) for name in BaselineInfo.model_fields})
    on_record = manifest.with_plan(baseline=stored, advisory=None, sent_to_baseline=())
    return Basis(on_record, evidence.with_baseline("advisory"), flaw)


def _plain_flaw(plan: Plan, side: LiveSide, target: str, samples: Samples) -> Flaw | None:
    """One that the planned trials show."""
    if not side.knows_base and (flaw := _change_on_both_sides(plan, target, samples)):
        return flaw
    if not _fails_most_cases(samples):
        return None
    if side.is_under_test:
        return _UNDER_TEST
    if side.lacks and not _any_record_agrees(plan, target, samples):
        return Flaw(cause=f"it fails most cases, and {side.lacks.cause}", advice=side.lacks.advice)
    return None


def _shown_flaw(plan: Plan, side: LiveSide, target: str, samples: Samples) -> Flaw | None:
    """A side that may differ from the base branch does so, if it fails where that is not known to."""
    doubt = side.lacks or side.shares
    if doubt is None:
        return None
    if _fails_most_cases(samples) and not _any_record_agrees(plan, target, samples):
        return Flaw(cause=f"it fails most cases, and {doubt.cause}", advice=doubt.advice)
    if _record_of(plan) and _failing_against_records(plan, samples):
        return Flaw(cause=f"it fails a case that the stored run passed, and {doubt.cause}", advice=doubt.advice)
    return None


def _change_on_both_sides(plan: Plan, target: str, samples: Samples) -> Flaw | None:
    """A baseline that is only an address gets this run's model and cases. The record tells if those changed."""
    record = _record_of(plan)
    if record is None:
        return None
    models = {info.model for info in (*record.targets, *plan.targets) if info.name == target}
    if len(models) > 1 and "model" in plan.sent_to_baseline:
        return Flaw(cause="it is sent this run's `model`, which is not the stored run's", advice=_ADD_REF)
    if any(samples[case, target].failed for case in _edited_cases(plan, record) if (case, target) in samples):
        return Flaw(cause="it would be asked an edited case as this run defines it", advice=_ADD_REF)
    return None


def _edited_cases(plan: Plan, record: BaselineInfo) -> Iterator[str]:
    digests_now: dict[str, str] = {}
    for planned in plan.evals:
        digests_now |= planned.cases
    for planned in record.evals_by_ids_now():
        for case, digest in planned.cases.items():
            if case in digests_now and not digest.endswith(digests_now[case]):  # whichever judge graded it
                yield case


def _fails_most_cases(samples: Samples) -> bool:
    """Of those that the base branch has. One that was not asked counts as passed."""
    known = [sample for sample in samples.values() if not (sample.new or sample.absent)]
    failing = 0
    for sample in known:
        planned = sample.baseline[: sample.repeats]
        if 2 * planned.count(PASS) < len(planned):
            failing += 1
    return 2 * failing > len(known)


def _pass_rate(outcomes: str) -> float | None:
    graded = outcomes.count(PASS) + outcomes.count(FAIL)
    return outcomes.count(PASS) / graded if graded else None


def _outcomes(record: AdvisoryBaseline | None, target: str) -> Outcomes:
    return record.outcomes.get(target, {}) if record else {}


def _fall(samples: Samples, record: Outcomes) -> float:
    """How much of the record's pass rate the live baseline is seen to have lost."""
    recorded = lost = 0.0
    for (case, _), sample in samples.items():
        rate_then = _pass_rate(record.get(case, ""))
        rate_now = _pass_rate(sample.baseline[:CHECKED_TRIALS])
        recorded += rate_then or 0
        if rate_then is not None and rate_now is not None:
            lost += rate_then - rate_now
    return round(lost / recorded, 9) if recorded else 0


def _agrees(record: AdvisoryBaseline | None, target: str, samples: Samples) -> bool:
    """Whether it has most of the cases that the live baseline was asked, and did about as well."""
    outcomes = _outcomes(record, target)
    asked = [case for (case, _), sample in samples.items() if sample.baseline and not sample.new]
    has_most = 2 * sum(case in outcomes for case in asked) > len(asked)
    return has_most and _fall(samples, outcomes) <= _TOLERANCE


def _any_record_agrees(plan: Plan, target: str, samples: Samples) -> bool:
    return _agrees(_record_of(plan), target, samples) or _agrees(plan.later_record, target, samples)


def _failed_with_record(samples: Samples) -> dict[CaseKey, Sample]:
    """They are chosen by the trials here, which leaves a test of the record against the live baseline exact."""
    return {key: sample for key, sample in samples.items() if sample.failed and sample.compared and sample.advisory}


def _failing_against_records(plan: Plan, samples: Samples) -> Samples:
    """The failed cases that the live baseline mostly fails too, though the newest record mostly passed them."""
    found = {}
    for (case, target), sample in _failed_with_record(samples).items():
        recorded = _outcomes(plan.later_record, target).get(case, sample.advisory)
        if (_pass_rate(recorded) or 0) - (_pass_rate(sample.baseline) or 0) > 0.5:
            found[case, target] = sample
    return found


def _p_against_record(samples: Samples, trials: int | None) -> float:
    """On so many trials of the live baseline, or else on the planned ones."""
    tables: Counter[Table] = Counter()
    for sample in samples.values():
        record, live = sample.advisory, sample.baseline[: trials or sample.repeats]
        passes_then, passes_now = record.count(PASS), live.count(PASS)
        tables[Table(passes_then, passes_then + record.count(FAIL), passes_now, passes_now + live.count(FAIL))] += 1
    return stratified_p(tables)


def _is_far_below_record(plan: Plan, samples: Samples) -> bool:
    if not (holds_against_record(plan) and _record_of(plan)):
        return False
    _, target = next(iter(samples))
    return _fall(samples, _outcomes(plan.advisory, target)) > _TOLERANCE


def _may_have_fallen_from_record(plan: Plan, samples: Samples) -> bool:
    if not _is_far_below_record(plan, samples):
        return False
    return _p_against_record(_failed_with_record(samples), CHECKED_TRIALS) <= _WORTH_CHECKING_P


def _fell_from_record(plan: Plan, samples: Samples) -> bool:
    """Two looks, each only once all its trials are in: every case's planned ones, and the failed cases' first few."""
    if not _is_far_below_record(plan, samples):
        return False
    level = level_of_passes(plan) * RECORD_SHARE / len(plan.targets) / 2
    if not any(sample.awaits_baseline for sample in samples.values()) and _p_against_record(samples, None) <= level:
        return True
    failed = _failed_with_record(samples)
    if any(len(sample.baseline) < CHECKED_TRIALS for sample in failed.values()):
        return False
    return _p_against_record(failed, CHECKED_TRIALS) <= level
