"""An earlier run's output folder as the baseline of this one."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from evalgate.base.records import (
    JUDGED_BY_ANOTHER,
    Agreement,
    BaselineInfo,
    Guide,
    Manifest,
    PlannedEval,
    Selection,
    TrendPoint,
)
from evalgate.base.redaction import Redactor
from evalgate.base.text import counted
from evalgate.checks.catalog import grader_of
from evalgate.gate.evidence import Evidence
from evalgate.gate.metrics import case_results, trend_point
from evalgate.gate.verdict import decide
from evalgate.store.folder import BASELINE, Store
from evalgate.store.scrub import scrubbed
from evalgate.suite.types import Suite

LONGEST_TREND = 60


class StoredBaseline:
    def __init__(self, folder: Path) -> None:
        """Raises UsageError unless the folder holds a run's unaltered records."""
        self._earlier = Store.open(folder)

    @property
    def agreement(self) -> Collection[Agreement]:
        return self._earlier.manifest.agreement.values()

    def named_in(self, manifest: Manifest, suite: Suite, *, as_guide: bool) -> Manifest:
        """The manifest with this baseline, or else with a note that says why it cannot be one."""
        earlier = self._earlier.manifest
        if flaw := why_no_baseline(self._earlier, manifest.selection):
            return _noted(manifest, f"The stored run is no baseline: {flaw}.")
        kept = {name: getattr(earlier, name) for name in ("targets", "origin", "started_at", "evals", "gate", "judges")}
        kept["renamed"] = self._renamed(suite)
        manifest = manifest.model_copy(update={"trend": trend_of(self._earlier)})
        if earlier.gate.strict != manifest.gate.strict:
            flaw = f"it was graded {'with' if earlier.gate.strict else 'without'} `strict`, unlike this run"
            manifest, as_guide = _noted(manifest, f"The stored run is no baseline: {flaw}."), True
        if as_guide:
            return manifest.model_copy(
                update={"guide": Guide(kind="stored", outcomes=self._outcomes(manifest), **kept)}
            )
        if judged := self._judged_by_another(manifest):
            kept["evals"] = tuple(_as_changed(planned, judged) for planned in earlier.evals)
            cases = f"{counted(len(judged), 'case')} of the baseline, which count as changed and must pass"
            manifest = _noted(manifest, f"Another judge graded {cases}. Record the baseline again with today's judge.")
        return manifest.model_copy(update={"baseline": BaselineInfo(kind="stored", **kept)})

    def _outcomes(self, manifest: Manifest) -> dict[str, dict[str, str]]:
        """Of the planned trials of the cases that both runs define alike."""
        digests = {case: digest for planned in manifest.evals for case, digest in planned.cases.items()}
        outcomes: dict[str, dict[str, str]] = defaultdict(dict)
        for case in case_results(self._earlier.manifest.evals, Evidence()):
            if digests.get(case.id) == case.eval.cases[case.id]:
                outcomes[case.target][case.id] = self._earlier.evidence.outcomes["head"].get(case.key, "")[
                    : case.eval.repeats
                ]
        return dict(outcomes)

    def _renamed(self, suite: Suite) -> dict[str, str]:
        """A row with no id of its own gets a new one when its expected value is edited. It still sends the same."""
        then = {case for planned in self._earlier.manifest.evals for case in planned.cases}
        now = {
            case.id: (eval_.id, *(step.message for step in case.steps)) for eval_ in suite.evals for case in eval_.cases
        }
        added, gone = {sent: case for case, sent in now.items() if case not in then}, then - now.keys()
        records = (attempt for attempt in self._earlier.records() if attempt.case.id in gone) if added and gone else ()
        sent_by = {
            (each.case.eval, *(turn.message for turn in each.turns)): each.case.id for each in records if each.turns
        }
        return {case: sent_by[sent] for sent, case in added.items() if sent in sent_by}

    def _judged_by_another(self, manifest: Manifest) -> set[str]:
        """The cases whose grades say nothing under today's judges. One model at another address is the same judge."""
        now, then = manifest.judges, self._earlier.manifest.judges
        replaced = {name for name in now.keys() & then.keys() if now[name].digest != then[name].digest}
        records = self._earlier.records() if replaced else ()
        return {attempt.case.id for attempt in records if replaced.intersection(map(grader_of, attempt.checks))}

    def copy_into(self, store: Store) -> None:
        """Copy the planned trials of the cases that both runs define alike, unless they are there already."""
        manifest, earlier = store.manifest, self._earlier
        earlier.make_way_for(store)
        if manifest.baseline is None or manifest.baseline.kind == "live":
            return
        planned = case_results(manifest.evals, Evidence())
        digests = {case.key: case.eval.cases[case.id] for case in planned}
        # Not the earlier run's extra trials: only failures got them, so they are no fair sample.
        for case in case_results(manifest.baseline.evals, earlier.evidence):
            if digests.get(case.key) != case.eval.cases[case.id]:
                continue
            copied = store.evidence.trials(case.key, "baseline")
            for entry in case.planned:
                if entry.trial not in copied:
                    attempt = earlier.read(entry.id).model_copy(update={"side": "baseline"})
                    store.append(scrubbed(attempt, Redactor(), private=manifest.private), BASELINE)


def _as_changed(planned: PlannedEval, cases: set[str]) -> PlannedEval:
    """The judge is part of a judged case's definition."""
    marked = {case: JUDGED_BY_ANOTHER + digest for case, digest in planned.cases.items() if case in cases}
    return planned.model_copy(update={"cases": planned.cases | marked})


def _noted(manifest: Manifest, note: str) -> Manifest:
    return manifest.model_copy(update={"notes": (*manifest.notes, note)})


def why_no_baseline(store: Store, selection: Selection | None = None) -> str | None:
    """What makes a run partial or inconclusive. A selection of cases serves only a run of that `selection`."""
    manifest = store.manifest
    if manifest.regraded:
        return "it only graded stored answers again"
    if manifest.shard:
        return f"it is only shard {manifest.shard.index}/{manifest.shard.count}"
    if manifest.selection.label and manifest.selection != selection:
        return f"it ran only part of the suite ({manifest.selection.label})"
    if manifest.stop or manifest.records_digest is None:
        return "it did not finish"
    decision = decide(manifest, store.evidence)
    # A failure outranks an outage in the verdict, but a recording must not hide one behind it.
    if decision.verdict == "inconclusive" or (manifest.records_baseline and not decision.complete):
        return "it was inconclusive"
    return None


def trend_of(store: Store) -> tuple[TrendPoint, ...]:
    """A run's trend with the run itself as the newest point."""
    manifest = store.manifest
    point = trend_point(manifest, list(case_results(manifest.evals, store.evidence)))
    # A commit that was recorded again keeps only its newest point.
    older = [each for each in manifest.trend if each.commit is None or each.commit != point.commit]
    return (*older, point)[-LONGEST_TREND:]
