"""How the suite differs from a stored run's. A pull request can turn a gate green by changing the exam."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.records import JUDGED_BY_ANOTHER, BaselineInfo, GateRules, Manifest, PlannedEval, Threshold
from evalgate.base.text import listed
from evalgate.gate.decision import CaseResult, SuiteEdits
from evalgate.gate.evidence import FAIL, PASS, Evidence
from evalgate.gate.tags import has_tag

_GRADERS = {"evaluator": "judge of the evaluators", "embeddings": "model for embeddings"}


def removed_from(manifest: Manifest) -> tuple[str, ...]:
    """The ids that only the stored run has."""
    stored = manifest.stored_run
    if stored is None or manifest.selection.label:  # the cases that were not selected are still there
        return ()
    kept = {case for planned in manifest.evals for case in planned.cases}
    unknown = tuple(f"{planned.id}:" for planned in manifest.evals if planned.unloadable)
    known = (planned for planned in stored.evals if not (planned.unloadable or f"{planned.id}:".startswith(unknown)))
    return tuple(case for planned in known for case in planned.cases if case not in kept)


def suite_edits(manifest: Manifest, evidence: Evidence, cases: Sequence[CaseResult]) -> SuiteEdits:
    stored = manifest.stored_run
    if stored is None or not manifest.evals:
        return SuiteEdits(files=manifest.touched_files)
    then = {
        case: digest.removeprefix(JUDGED_BY_ANOTHER) for each in stored.evals for case, digest in each.cases.items()
    }
    now = {case: digest for each in manifest.evals if not each.unloadable for case, digest in each.cases.items()}
    hints, replaced = manifest.guide.outcomes if manifest.guide else None, set(stored.renamed.values())

    def was_graded(case: CaseResult) -> bool:
        earlier = (
            evidence.outcomes["baseline"].get(case.key) if hints is None else hints.get(case.target, {}).get(case.id)
        )
        return not {PASS, FAIL}.isdisjoint(earlier or "")

    return SuiteEdits(
        removed=tuple(case for case in removed_from(manifest) if case not in replaced),
        edited=tuple(
            case for case, digest in now.items() if then.get(case, digest) != digest or case in stored.renamed
        ),
        skipped=tuple(dict.fromkeys(case.id for case in cases if case.disposition == "skipped" and was_graded(case))),
        rules=tuple(_looser(manifest, stored)),
        judges=tuple(_other_judges(manifest, stored)),
    )


def with_edits_marked(cases: Sequence[CaseResult], edits: SuiteEdits) -> list[CaseResult]:
    edited = set(edits.edited)
    return [replace(case, edited=True) if case.id in edited else case for case in cases]


def _looser(manifest: Manifest, stored: BaselineInfo) -> Iterator[str]:
    if stored.gate:
        yield from _looser_rates(stored.gate, manifest.gate)
        if not manifest.selection.label:  # a part of the suite is not held to the rest's figures
            yield from _looser_figures(stored.gate, manifest.gate)
            eased = (tag for tag, floor in stored.gate.by_tag.items() if manifest.gate.by_tag.get(tag, 0) < floor)
            yield from (f"The floor for the tag `{tag}` is lower, or gone." for tag in eased)
    earlier = {planned.id: planned for planned in stored.evals}
    for planned in (each for each in manifest.evals if each.id in earlier and not each.unloadable):
        yield from (
            f"Eval `{planned.id}` {change}." for change in _looser_eval(earlier[planned.id], planned, manifest.gate)
        )


def _other_judges(manifest: Manifest, stored: BaselineInfo) -> Iterator[str]:
    for grader, judge in manifest.judges.items():
        if (before := stored.judges.get(grader, judge)).digest != judge.digest:
            other = f"`{judge.model}`, and was `{before.model}`" if before.model != judge.model else "set up otherwise"
            yield f"The {_GRADERS.get(grader, 'judge')} is {other}."


def _looser_rates(then: GateRules, now: GateRules) -> Iterator[str]:
    def or_else(value: float | None, default: float) -> float:
        return default if value is None else value

    floors = [or_else(rules.min_pass_rate, rules.mode == "all") for rules in (then, now)]
    is_looser = {
        "mode": (then.mode, now.mode) == ("all", "regression") or (then.mode != now.mode and floors[1] < 1),
        "min_pass_rate": floors[1] < floors[0] and then.min_pass_rate != now.min_pass_rate,
        "max_infrastructure_rate": now.max_infrastructure_rate > then.max_infrastructure_rate,
        "max_skip_rate": now.max_skip_rate > then.max_skip_rate,
        "min_kappa": or_else(now.min_kappa, -1) < or_else(then.min_kappa, -1),
        "strict": then.strict and not now.strict,
        "false_alarm": now.false_alarm < then.false_alarm,  # a fall must then be plainer to be confirmed
        "max_extra_trials": or_else(now.max_extra_trials, math.inf) < or_else(then.max_extra_trials, math.inf),
        "on_doubt": (then.on_doubt, now.on_doubt) == ("inconclusive", "pass"),
    }
    for key in (key for key, looser in is_looser.items() if looser):
        is_now, was = (_spelled(getattr(rules, key)) for rules in (now, then))
        yield f"`{key}` is {is_now}, and was {was}."


def _spelled(value: object) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()


def _looser_figures(then: GateRules, now: GateRules) -> Iterator[str]:
    thresholds, watches = {each.metric: each for each in now.thresholds}, {each.figure: each for each in now.watch}
    for old in then.thresholds:
        if (new := thresholds.get(old.metric)) is None or _lets_more_pass(old, new):
            bound = f"{new.comparator}{new.bound:g}" if new else "gone"
            yield f"The threshold on `{old.metric}` is {bound}, and was {old.comparator}{old.bound:g}."
    for was in then.watch:
        if (watch := watches.get(was.figure)) is None:
            yield f"`{was.figure}` is no longer watched."
        elif watch.relative != was.relative or watch.tolerance > was.tolerance:
            yield f"`{was.figure}` may worsen by {watch.allowed}, and could by {was.allowed}."


def _lets_more_pass(old: Threshold, new: Threshold) -> bool:
    low, high = sorted((old.bound, new.bound))
    return any(
        new.is_met_by(each) and not old.is_met_by(each) for each in (low - 1, low, (low + high) / 2, high, high + 1)
    )


def _looser_eval(then: PlannedEval, now: PlannedEval, rules: GateRules) -> Iterator[str]:
    def floored(planned: PlannedEval, case: str) -> set[str]:
        return {tag for tag in rules.by_tag if has_tag(planned.for_case(case), tag)}

    if then.critical and not now.critical:
        yield "is no longer critical"
    elif eased := [case for case in now.cases if then.for_case(case).critical > now.for_case(case).critical]:
        yield f"has cases that are no longer critical: {listed(eased[:5])}"
    if untagged := [case for case in now.cases if case in then.cases and floored(then, case) - floored(now, case)]:
        yield f"has cases that lost a tag with a floor: {listed(untagged[:5])}"
    if now.known_failure and not then.known_failure:
        yield "is now a known failure"
    if now.min_passes and now.min_passes / now.repeats < (then.min_passes or then.repeats) / then.repeats:
        yield f"now needs only {now.min_passes} of {now.repeats} trials to pass"
    if dropped := [target for target in then.targets if target not in now.targets]:
        yield f"no longer runs on {listed(dropped)}"
