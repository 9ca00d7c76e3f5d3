"""How the suite differs from a stored run's. A pull request can turn a gate green by changing the exam."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.manifest import (
    JUDGED_BY_ANOTHER,
    BaselineInfo,
    GateRules,
    LiveSide,
    Manifest,
    Plan,
    PlannedEval,
    Threshold,
)
from evalgate.base.records import is_same_judge
from evalgate.base.text import listed
from evalgate.gate.decision import CaseResult, SuiteEdits
from evalgate.gate.evidence import FAIL, PASS, Evidence
from evalgate.gate.tags import has_tag

_GRADER_NAMES = {"evaluator": "judge of the evaluators", "embeddings": "model for embeddings"}
_MOST_NAMED = 5


def suite_edits(manifest: Manifest, evidence: Evidence, cases: Sequence[CaseResult]) -> SuiteEdits:
    plan = manifest.plan
    stored = plan.stored_run
    if stored is None or not plan.evals:
        side = manifest.execution.live_side or LiveSide()
        return SuiteEdits(removed=side.removed, edited=side.edited, rules=side.looser_rules, files=plan.touched_files)
    former_ids = set(stored.renamed.values())
    skipped = [case.id for case in cases if case.disposition == "skipped" and _was_graded(case, plan, evidence)]
    return SuiteEdits(
        removed=tuple(case for case in removed_cases(plan) if case not in former_ids),
        edited=tuple(_edited_cases(plan, stored)),
        skipped=tuple(dict.fromkeys(skipped)),
        rules=tuple(looser_rules(plan, stored.gate, stored.evals)),
        judges=tuple(_changed_judges(plan, stored)),
    )


def with_edits_marked(cases: Sequence[CaseResult], edits: SuiteEdits) -> list[CaseResult]:
    edited = set(edits.edited)
    marked = []
    for case in cases:
        if case.id in edited:
            case = replace(case, edited=True)
        marked.append(case)
    return marked


def removed_cases(plan: Plan) -> tuple[str, ...]:
    """The ids that only the stored run has."""
    stored = plan.stored_run
    if stored is None or plan.selection.label:  # the cases that were not selected are still there
        return ()
    kept: set[str] = set()
    for planned in plan.evals:
        kept.update(planned.cases)
    # What could not be loaded may still have its cases. That may be a file, whose evals have the ids `file:function`.
    unloadable = tuple(f"{planned.id}:" for planned in plan.evals if planned.unloadable)

    removed = []
    for planned in stored.evals:
        if planned.unloadable or f"{planned.id}:".startswith(unloadable):
            continue
        removed += [case for case in planned.cases if case not in kept]
    return tuple(removed)


def _edited_cases(plan: Plan, stored: BaselineInfo) -> Iterator[str]:
    """The ids of the cases that the stored run defines otherwise, or has under another id."""
    digests_then: dict[str, str] = {}
    for planned in stored.evals_by_ids_now():
        digests_then |= planned.cases
    digests_now: dict[str, str] = {}
    for planned in plan.evals:
        if not planned.unloadable:
            digests_now |= planned.cases

    for case, digest in digests_now.items():
        differs = case in digests_then and digests_then[case].removeprefix(JUDGED_BY_ANOTHER) != digest
        if differs or case in stored.renamed:
            yield case


def _was_graded(case: CaseResult, plan: Plan, evidence: Evidence) -> bool:
    """Whether the stored run graded any trial of this case."""
    if plan.advisory:
        outcomes = plan.advisory.outcomes.get(case.target, {}).get(case.id, "")
    else:
        outcomes = evidence.outcomes["baseline"].get(case.key, "")
    return PASS in outcomes or FAIL in outcomes


def _changed_judges(plan: Plan, stored: BaselineInfo) -> Iterator[str]:
    for grader, judge in plan.judges.items():
        before = stored.judges.get(grader)
        if before is None or is_same_judge(before, judge):
            continue
        name = _GRADER_NAMES.get(grader, "judge")
        if before.digest == judge.digest:
            yield f"The {name} is at `{judge.location}`, and was at `{before.location}`."
        elif before.model == judge.model:
            yield f"The {name} is set up otherwise."
        else:
            yield f"The {name} is `{judge.model}`, and was `{before.model}`."


def looser_rules(plan: Plan, base_gate: GateRules | None, base_evals: Sequence[PlannedEval]) -> Iterator[str]:
    """A sentence for each rule, of the gate or of an eval, that lets more pass than it does on the base branch."""
    if base_gate:
        yield from _looser_settings(base_gate, plan.gate)
        if not plan.selection.label:  # a part of the suite is not held to the rest's figures
            yield from _looser_thresholds(base_gate, plan.gate)
            yield from _looser_watches(base_gate, plan.gate)
            yield from _lower_tag_floors(base_gate, plan.gate)
    evals_then = {planned.id: planned for planned in base_evals}
    for planned in plan.evals:
        if planned.id in evals_then and not planned.unloadable:
            for change in _looser_eval(evals_then[planned.id], planned, plan.gate):
                yield f"Eval `{planned.id}` {change}."


def _looser_settings(then: GateRules, now: GateRules) -> Iterator[str]:
    floor_then, floor_now = _pass_rate_floor(then), _pass_rate_floor(now)
    is_looser = {
        "mode": then.mode != now.mode and (now.mode == "regression" or floor_now < 1),
        "min_pass_rate": floor_now < floor_then and then.min_pass_rate != now.min_pass_rate,
        "max_infrastructure_rate": now.max_infrastructure_rate > then.max_infrastructure_rate,
        "max_skip_rate": now.max_skip_rate > then.max_skip_rate,
        "min_kappa": _if_unset(now.min_kappa, -1) < _if_unset(then.min_kappa, -1),
        "strict": then.strict and not now.strict,
        "false_alarm": now.false_alarm < then.false_alarm,  # a fall must then be plainer to be confirmed
        "max_extra_trials": _if_unset(now.max_extra_trials, math.inf) < _if_unset(then.max_extra_trials, math.inf),
        "on_doubt": then.on_doubt == "inconclusive" and now.on_doubt == "pass",
    }
    for key, looser in is_looser.items():
        if looser:
            yield f"`{key}` is {_format_setting(getattr(now, key))}, and was {_format_setting(getattr(then, key))}."


def _pass_rate_floor(gate: GateRules) -> float:
    if gate.min_pass_rate is not None:
        return gate.min_pass_rate
    return 1 if gate.mode == "all" else 0


def _if_unset(value: float | None, default: float) -> float:
    return default if value is None else value


def _format_setting(value: object) -> str:
    if value is None:
        return "unset"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower()


def _looser_thresholds(then: GateRules, now: GateRules) -> Iterator[str]:
    thresholds_now = {threshold.metric: threshold for threshold in now.thresholds}
    for old in then.thresholds:
        new = thresholds_now.get(old.metric)
        was = f"{old.comparator}{old.bound:g}"
        if new is None:
            yield f"The threshold on `{old.metric}` is gone, and was {was}."
        elif _lets_more_pass(old, new):
            yield f"The threshold on `{old.metric}` is {new.comparator}{new.bound:g}, and was {was}."


def _lets_more_pass(old: Threshold, new: Threshold) -> bool:
    """Whether any value meets only the new one. It is enough to look at, between and beyond the two bounds."""
    low, high = sorted((old.bound, new.bound))
    values = (low - 1, low, (low + high) / 2, high, high + 1)
    return any(new.is_met_by(value) and not old.is_met_by(value) for value in values)


def _looser_watches(then: GateRules, now: GateRules) -> Iterator[str]:
    watches_now = {watch.figure: watch for watch in now.watch}
    for old in then.watch:
        new = watches_now.get(old.figure)
        if new is None:
            yield f"`{old.figure}` is no longer watched."
        elif new.relative != old.relative or new.tolerance > old.tolerance:
            yield f"`{old.figure}` may worsen by {new.allowed}, and could by {old.allowed}."


def _lower_tag_floors(then: GateRules, now: GateRules) -> Iterator[str]:
    for tag, floor in then.by_tag.items():
        if now.by_tag.get(tag, 0) < floor:
            yield f"The floor for the tag `{tag}` is lower, or gone."


def _looser_eval(then: PlannedEval, now: PlannedEval, gate: GateRules) -> Iterator[str]:
    """Each completes "Eval `id` ..."."""
    if then.critical and not now.critical:
        yield "is no longer critical"
    else:
        demoted = [case for case in now.cases if then.for_case(case).critical and not now.for_case(case).critical]
        if demoted:
            yield f"has cases that are no longer critical: {listed(demoted[:_MOST_NAMED])}"

    untagged = [case for case in now.cases if case in then.cases and _lost_tag_with_floor(case, then, now, gate)]
    if untagged:
        yield f"has cases that lost a tag with a floor: {listed(untagged[:_MOST_NAMED])}"

    if now.known_failure and not then.known_failure:
        yield "is now a known failure"
    else:
        known = [case for case in now.rows if now.rows[case].known_failure and not then.for_case(case).known_failure]
        if known:
            yield f"has cases that are now known failures: {listed(known[:_MOST_NAMED])}"

    share_needed_then = (then.min_passes or then.repeats) / then.repeats
    if now.min_passes and now.min_passes / now.repeats < share_needed_then:
        yield f"now needs only {now.min_passes} of {now.repeats} trials to pass"

    dropped = [target for target in then.targets if target not in now.targets]
    if dropped:
        yield f"no longer runs on {listed(dropped)}"


def _lost_tag_with_floor(case: str, then: PlannedEval, now: PlannedEval, gate: GateRules) -> bool:
    return any(has_tag(then.for_case(case), tag) and not has_tag(now.for_case(case), tag) for tag in gate.by_tag)
