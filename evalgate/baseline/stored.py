"""An earlier run's output folder as the baseline of this one."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import (
    JUDGED_BY_ANOTHER,
    AdvisoryBaseline,
    Agreement,
    BaselineInfo,
    Manifest,
    Plan,
    PlannedEval,
    Selection,
    TrendPoint,
)
from evalgate.base.records import Side, is_same_judge
from evalgate.base.redaction import Redactor
from evalgate.base.text import counted
from evalgate.baseline.baseline import Baseline
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import AttemptSummary
from evalgate.gate.metrics import case_results, trend_point
from evalgate.gate.verdict import decide
from evalgate.store.folder import BASELINE, Store, earlier_runs
from evalgate.store.scrub import scrubbed
from evalgate.suite.matching import KnownCase, match_cases, match_numbered
from evalgate.suite.types import Suite

LONGEST_TREND = 60


@frozen(kw_only=True)
class StoredBaseline(Baseline):
    """Beside a live baseline it is advisory: it says where to look, and decides only if the live one is set aside."""

    folder: Path
    out: Path  # this run's, which may be the same folder
    advisory: bool = False  # a deployment was asked for, so this one excuses nothing if that is the one under test
    later: Path | None = None  # a newer run of the base branch, which may accept a change outside the repository

    @cached_property
    def _earlier(self) -> Store:
        """Raises UsageError unless the folder holds a run's unaltered records."""
        store = Store.open(self.folder)
        if self.out.exists() and self.folder.samefile(self.out):
            store = _last_accepted_run(store)
            store.keep_readable(self.out)
        return store

    def add_to_manifest(self, manifest: Manifest, suite: Suite) -> Manifest:
        plan = manifest.plan
        if flaw := why_no_baseline(self._earlier, plan.selection):
            return manifest.with_note(f"The stored run is no baseline: {flaw}.")
        manifest = manifest.with_presentation(trend=trend_of(self._earlier))
        info = _info(self._earlier, suite, plan)

        was_strict = self._earlier.manifest.plan.gate.strict
        if was_strict != plan.gate.strict:
            flaw = f"it was graded {'with' if was_strict else 'without'} `strict`, unlike this run"
            manifest = manifest.with_note(f"The stored run is no baseline: {flaw}.")
        elif not (self.advisory or plan.has_live_baseline):
            return _with_note_on_judge(manifest, info).with_plan(baseline=info)

        later = None
        if self.later:
            newest = Store.open(self.later)
            later = _as_advisory(newest, _info(newest, suite, plan), plan)
        return manifest.with_plan(advisory=_as_advisory(self._earlier, info, plan), later_record=later)

    def copy_records(self, store: Store) -> None:
        """The planned trials of the cases that both runs have, under this run's ids."""
        plan = store.manifest.plan
        side: Side = "advisory" if plan.has_live_baseline else "baseline"
        info = plan.advisory if plan.has_live_baseline else plan.baseline
        if info is None:
            return
        for shared in _shared_cases(self._earlier, info, plan):
            copied = store.evidence.trials((shared.id, shared.target), side)
            for summary in shared.trials:
                if summary.trial not in copied:
                    attempt = self._earlier.read(summary.id)
                    as_ours = attempt.case.model_copy(update={"id": shared.id, "eval": shared.eval})
                    attempt = attempt.model_copy(update={"side": side, "case": as_ours})
                    store.append(scrubbed(attempt, Redactor(), private=plan.private), BASELINE)

    def graded_cases(self, eval_id: str) -> list[KnownCase]:
        manifest, graded = self._earlier.manifest, []
        for planned in manifest.plan.evals:
            if planned.id != eval_id:
                continue
            for case, digest in planned.cases.items():
                attempts = self._earlier.evidence.attempts((case, planned.targets[0]))
                was_skipped = any(attempt.disposition == "skipped" for attempt in attempts)
                if any(attempt.graded for attempt in attempts) and not was_skipped:
                    graded.append(_known_case(manifest, eval_id, case, digest))
        return graded

    def known_agreement(self) -> Collection[Agreement]:
        return self._earlier.manifest.execution.agreement.values()


def _last_accepted_run(newest: Store) -> Store:
    """Of the runs in the output folder. One that failed against its baseline must not excuse itself the next time."""
    for store in chain([newest], map(Store.open, earlier_runs(newest.folder))):
        plan = store.manifest.plan
        if why_no_baseline(store, plan.selection):
            continue
        if not (plan.baseline or plan.advisory) or decide(store.manifest, store.evidence).verdict == "passed":
            return store
    cause = "holds no run that could be a baseline: each is unfinished, or failed against its own"
    raise UsageError(cause, "Record one with `--repeats 25 --out baseline`, and name that folder", where=newest.folder)


def _info(earlier: Store, suite: Suite, plan: Plan) -> BaselineInfo:
    manifest = earlier.manifest
    judged = _judged_by_another(earlier, plan)
    ours = [KnownCase.of(eval_, case) for eval_ in suite.evals for case in eval_.cases]
    theirs = _known_cases(earlier, ours)
    matches = match_cases(ours, theirs)
    their_ids = {case.id for case in theirs}
    evals = [_with_details_marked(planned, ours, matches, earlier) for planned in manifest.plan.evals]
    evals = [_with_changed_files_marked(planned, suite, matches, earlier) for planned in evals]
    # A namesake that was numbered has not been edited, nor have its reruns been removed.
    numbered = match_numbered(ours, theirs)
    new_ids: dict[str, str | None] = {then: None for case in ours if case.id in numbered for then in case.numbered_ids}
    new_ids |= {then: now for now, then in numbered.items()}
    evals = [_with_ids(planned, new_ids) for planned in evals]
    return BaselineInfo(
        kind="stored",
        targets=manifest.plan.targets,
        origin=manifest.presentation.origin,
        started_at=manifest.execution.started_at,
        evals=tuple(_as_changed(planned, judged) for planned in evals),
        gate=manifest.plan.gate,
        judges=manifest.plan.judges,
        renamed={now: then for now, then in matches.items() if now != then and now not in numbered},
        numbered=numbered,
        reused_ids=tuple(case.id for case in ours if case.id in their_ids and case.id not in matches),
    )


def _with_ids(planned: PlannedEval, new_ids: Mapping[str, str | None]) -> PlannedEval:
    """Without the cases whose new id is None."""
    cases = {new_ids.get(case, case): digest for case, digest in planned.cases.items()}
    cases.pop(None, None)
    return planned.model_copy(update={"cases": cases})


def _with_details_marked(
    planned: PlannedEval, ours: Collection[KnownCase], matches: Mapping[str, str], earlier: Store
) -> PlannedEval:
    """A case that differs only in its details gets another digest, so that it counts as edited."""
    their_details, marked = earlier.manifest.execution.case_details, {}
    for case in ours:
        their_id = matches.get(case.id, "")
        if their_id in planned.cases and their_details.get(their_id) not in (None, case.details):
            marked[their_id] = their_details[their_id]
    return planned.model_copy(update={"cases": planned.cases | marked})


def _with_changed_files_marked(
    planned: PlannedEval, suite: Suite, matches: Mapping[str, str], earlier: Store
) -> PlannedEval:
    """So does a case whose code attached a file that has changed since."""
    attached, marked = earlier.evidence.attached_in_code, {}
    for eval_ in suite.evals if attached else ():
        for case in eval_.cases:
            their_id = matches.get(case.id, "")
            if their_id in planned.cases and (file := case.changed_file(attached.get(their_id, ()))):
                marked[their_id] = file.digest[:16]
    return planned.model_copy(update={"cases": planned.cases | marked})


def _known_case(manifest: Manifest, eval_id: str, case_id: str, digest: str) -> KnownCase:
    details = manifest.execution.case_details.get(case_id)
    fingerprint = manifest.execution.case_fingerprints.get(case_id)
    return KnownCase(case_id, eval_id, digest, details=details, fingerprint=fingerprint)


def _known_cases(earlier: Store, ours: Collection[KnownCase]) -> list[KnownCase]:
    """What they sent is in the records, which are read only if some case is not the same on both sides."""
    cases: dict[str, KnownCase] = {}
    for planned in earlier.manifest.plan.evals:
        for case_id, digest in planned.cases.items():
            known = _known_case(earlier.manifest, planned.id, case_id, digest)
            cases[case_id] = known._replace(file_keys=planned.file_keys.get(case_id))
    if all(case.id in cases and cases[case.id].digest == case.digest for case in ours):
        return list(cases.values())
    for attempt in earlier.records():
        messages = tuple(turn.message for turn in attempt.turns if turn.message)
        case = cases.get(attempt.case.id)
        if case and attempt.side == "head" and len(messages) > len(case.messages):
            cases[case.id] = case._replace(messages=messages)
    return list(cases.values())


class _SharedCase(NamedTuple):
    """By this run's ids, with the stored run's planned trials. Its extra ones are no fair sample."""

    id: str
    eval: str
    target: str
    trials: list[AttemptSummary]
    outcomes: str


def _shared_cases(earlier: Store, info: BaselineInfo, plan: Plan) -> Iterator[_SharedCase]:
    repeats = {}
    for stored in info.evals_by_ids_now():
        for case, digest in stored.cases.items():
            if not digest.startswith(JUDGED_BY_ANOTHER):
                repeats[case] = stored.repeats
    for planned in plan.evals:
        for case, target in product(planned.cases, planned.targets):
            key = info.numbered.get(case) or info.renamed.get(case, case), target
            if case in repeats and key in earlier.evidence.outcomes["head"]:
                trials = [summary for trial, summary in earlier.evidence.trials(key).items() if trial <= repeats[case]]
                outcomes = earlier.evidence.outcomes["head"][key][: repeats[case]]
                yield _SharedCase(case, planned.id, target, trials, outcomes)


def _as_advisory(earlier: Store, info: BaselineInfo, plan: Plan) -> AdvisoryBaseline:
    outcomes: dict[str, dict[str, str]] = defaultdict(dict)
    for shared in _shared_cases(earlier, info, plan):
        outcomes[shared.target][shared.id] = shared.outcomes
    live_commit = plan.baseline.origin.commit if plan.baseline else None
    same_commit = live_commit is not None and live_commit == info.origin.commit and not info.origin.uncommitted
    return AdvisoryBaseline(**dict(info), outcomes=outcomes, same_commit=same_commit)


def _with_note_on_judge(manifest: Manifest, info: BaselineInfo) -> Manifest:
    digests = [digest for planned in info.evals for digest in planned.cases.values()]
    judged = sum(digest.startswith(JUDGED_BY_ANOTHER) for digest in digests)
    if not judged:
        return manifest
    return manifest.with_note(
        f"Another judge graded {counted(judged, 'case')} of the baseline, which count as changed and must pass. "
        "Record the baseline again with today's judge."
    )


def _judged_by_another(earlier: Store, plan: Plan) -> set[str]:
    """The cases whose grades say nothing under today's judges."""
    now, then = plan.judges, earlier.manifest.plan.judges
    replaced = {grader for grader in now.keys() & then.keys() if not is_same_judge(now[grader], then[grader])}
    if not replaced:
        return set()
    cases = set()
    for attempt in earlier.records():
        if any(grader_of(check) in replaced for check in attempt.checks):
            cases.add(attempt.case.id)
    return cases


def _as_changed(planned: PlannedEval, cases: set[str]) -> PlannedEval:
    """The judge is part of a judged case's definition."""
    marked = {case: JUDGED_BY_ANOTHER + digest for case, digest in planned.cases.items() if case in cases}
    return planned.model_copy(update={"cases": planned.cases | marked})


def why_no_baseline(store: Store, selection: Selection | None = None) -> str | None:
    """A baseline must be a complete run that called the agent. A selection serves only a run of that `selection`."""
    plan, execution = store.manifest.plan, store.manifest.execution
    if plan.unaffected:
        return "it ran no eval"
    if plan.regraded:
        return "it only graded stored answers again"
    if plan.shard:
        return f"it is only shard {plan.shard.index}/{plan.shard.count}"
    if plan.selection.label and plan.selection != selection:
        return f"it ran only part of the suite ({plan.selection.label})"
    if execution.stop or execution.records_digest is None:
        return "it did not finish"
    decision = decide(store.manifest, store.evidence)
    # A failure outranks an outage in the verdict, but a recording must not hide one behind it.
    if decision.verdict == "inconclusive" or (plan.is_baseline_run and not decision.complete):
        return "it was inconclusive"
    return None


def trend_of(store: Store) -> tuple[TrendPoint, ...]:
    """A run's trend with the run itself as the newest point."""
    manifest = store.manifest
    newest = trend_point(manifest, list(case_results(manifest.plan.evals, store.evidence)))
    # A commit that was recorded again keeps only its newest point.
    older = [point for point in manifest.presentation.trend if point.commit is None or point.commit != newest.commit]
    return (*older, newest)[-LONGEST_TREND:]
