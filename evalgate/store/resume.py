"""Takes up the records of a run that was cut short, if they are of this very run."""

from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.manifest import BaselineInfo, Manifest, Plan, PlannedEval
from evalgate.base.records import Attempt, Fault, Side
from evalgate.store.folder import MANIFEST, Store, bring_back, earlier_runs, read_manifest
from evalgate.store.migrations import completed_plan

START_ANEW = "Run without `--resume`"
_NO_LAST_LOOK = "the run was killed before it had looked for this trial's late spans"


def last_started_run(folder: Path) -> Store | None:
    """The last run that started there, even if refusals have since taken its place."""
    if not (folder / MANIFEST).exists():
        return None
    for candidate in (folder, *earlier_runs(folder)):
        if read_manifest(candidate).plan.evals:
            if candidate != folder:
                bring_back(candidate, folder)
            return Store.open(folder)
    return None


def resume(store: Store, manifest: Manifest, other_code: str | None) -> None:
    """Reopens the store. Raises UsageError unless `manifest` is of the same run, and no code has changed."""
    earlier = replace(store.manifest, plan=completed_plan(store.manifest.plan, [manifest.plan]))
    cause = difference(earlier, manifest) or _why_not_resumable(earlier.plan, manifest.plan) or other_code
    if cause:
        raise UsageError(f"cannot be resumed, since its records are of {cause}", START_ANEW, where=store.folder)

    regraded = earlier.plan.regraded
    if regraded and not manifest.plan.regraded and not _has_every_case(store):
        cause = "holds a regrade that did not finish, and asking the agent would replace the answers that are left"
        raise UsageError(cause, f"Add `--regrade {regraded.folder}`", where=store.folder)

    resumed = replace(manifest, execution=earlier.execution).with_plan(
        evals=with_known_cases(manifest.plan, earlier.plan),
        regraded=earlier.plan.regraded,  # some of its answers stay those of that run
        is_baseline_run=earlier.plan.is_baseline_run,
    )
    # A live side that could not be prepared gets another chance.
    if earlier.execution.live_side is None or not store.evidence.outcomes["baseline"]:
        resumed = resumed.with_execution(live_side=manifest.execution.live_side)
    if earlier.plan.judges != manifest.plan.judges:  # what a service is still scoring, another judge scores
        resumed = resumed.with_execution(remote_runs=())
    if earlier.execution.records_digest is None and not regraded:
        _withdraw_traced_trials(store)
    store.reopen(resumed.with_presentation(links=earlier.presentation.links))


def _withdraw_traced_trials(store: Store) -> None:
    """Of a run that was killed, and so lost its late spans. They are then asked again, unless they have failed."""
    sides: list[Side] = ["head", "baseline"] if store.manifest.plan.has_live_baseline else ["head"]
    for side in sides:
        for key in list(store.evidence.cases(side)):
            for summary in store.evidence.trials(key, side).values():
                if summary.disposition == "behavior_failure":
                    continue
                attempt = store.read(summary.id)
                if attempt.target.calls_agent and any(turn.trace for turn in attempt.turns):
                    store.append(_withdrawn(attempt))


def _withdrawn(attempt: Attempt) -> Attempt:
    changes = {
        "number": attempt.number + 1,
        "regraded": True,
        "disposition": "infrastructure_failure",
        "fault": Fault(source="eval", category="ungraded", retryable=False, message=_NO_LAST_LOOK),
        "checks": (),
        "simulated_user": None,
    }
    return attempt.model_copy(update=changes)


def _has_every_case(store: Store) -> bool:
    """Of its shard."""
    plan = store.manifest.plan
    cases = [(case, planned) for planned in plan.evals for case in planned.cases]
    for position, (case, planned) in enumerate(cases):
        if plan.shard and not plan.shard.holds(position):
            continue
        if any(len(store.evidence.trials((case, target))) < planned.repeats for target in planned.targets):
            return False
    return True


def difference(one: Manifest, other: Manifest) -> str | None:
    """What keeps two sets of records from counting as one run."""
    commit, other_commit = one.presentation.origin.commit, other.presentation.origin.commit
    if commit != other_commit:
        return f"another commit ({commit or 'none'}, not {other_commit or 'none'})"
    if (
        one.presentation.name != other.presentation.name
        or one.plan.suite_digest != other.plan.suite_digest
        or one.plan.private != other.plan.private
    ):
        return "another suite (its name, cases, checks, repeats, selection or gate differ)"
    if one.plan.imports_digest != other.plan.imports_digest:
        return "another suite (a module that its evals import differs)"
    if one.plan.targets == other.plan.targets:
        return None
    if _locations(one.plan) == _locations(other.plan):
        return "another target (its settings differ, or a variable in its headers, body or query does)"
    return f"another target ({_locations(one.plan)}, not {_locations(other.plan)})"


def _locations(plan: Plan) -> str:
    return " and ".join(target.location for target in plan.targets)


def _why_not_resumable(earlier: Plan, plan: Plan) -> str | None:
    # The suite's digest cannot tell the selection of cases that are not yet discovered.
    if earlier.selection != plan.selection and any(planned.unloadable for planned in plan.evals):
        return "another selection"
    if earlier.shard != plan.shard:
        return "another shard"
    if plan.regraded and not earlier.regraded:
        return "a run that was not regraded"
    if plan.regraded and earlier.regraded and plan.regraded.started_at != earlier.regraded.started_at:
        return "another run's answers"
    if earlier.baseline and not same_baseline(earlier.baseline, plan.baseline):
        return "a run with another baseline"
    return None


def same_baseline(one: BaselineInfo | None, other: BaselineInfo | None) -> bool:
    if one is None or other is None:
        return one is other
    return _identity(one) == _identity(other)


def _identity(baseline: BaselineInfo) -> list[object]:
    cases = [planned.cases for planned in baseline.evals]
    return [baseline.kind, baseline.origin, baseline.started_at, baseline.targets, cases]


def with_known_cases(plan: Plan, earlier: Plan) -> tuple[PlannedEval, ...]:
    """The plan's evals. One whose cases are unknown keeps those that the earlier plan knew."""
    known = {planned.id: planned for planned in earlier.evals if not planned.unloadable}
    evals = []
    for planned in plan.evals:
        if planned.unloadable and planned.id in known:
            evals.append(known[planned.id])
        else:
            evals.append(planned)
    return tuple(evals)
