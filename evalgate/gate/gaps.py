"""The evidence that a run lacks. Any gap makes it inconclusive, unless it failed."""

from collections.abc import Iterator, Sequence

from evalgate.base.records import GateRules, Manifest
from evalgate.base.text import counted
from evalgate.gate.changes import names_of
from evalgate.gate.decision import CaseResult, ThresholdResult
from evalgate.gate.metrics import count, held_apart, on_targets
from evalgate.gate.thresholds import owed_values, unmeasured_thresholds


def gaps_in(manifest: Manifest, cases: Sequence[CaseResult], thresholds: Sequence[ThresholdResult]) -> Iterator[str]:
    any_graded = any(case.disposition in ("passed", "behavior_failure") for case in cases)
    if manifest.shard:
        yield f"this is only shard {manifest.shard.index}/{manifest.shard.count}; the merge gives the verdict"
    if manifest.stop:
        yield manifest.stop.message
        if not any_graded:
            return
    elif manifest.records_digest is None:
        yield "the run was killed before it ended; finish it with `--resume`"
    for where, own in held_apart(manifest, cases).items():
        means = bool(thresholds or manifest.gate.watch) and manifest.rules_version > 1
        yield from _beyond_the_rates(manifest.gate, own, where, means=means)
    ungraded = [case for case in cases if case.disposition in ("infrastructure_failure", "skipped")]
    if critical := [case for case in ungraded if case.eval.critical]:
        yield f"{counted(len(critical), 'critical case')} went ungraded: {names_of(manifest, critical)}"
    if unloadable := len({case.id for case in ungraded if case.eval.unloadable}):
        yield f"{counted(unloadable, 'eval')} could not be loaded"
    if unsettled := [case for case in cases if case.unsettled]:
        failed = f"{counted(len(unsettled), 'case')} failed{on_targets(manifest, unsettled)}"
        yield f"{failed}, and too few trials were graded to tell a regression from chance; `--resume` runs them again"
    if any_graded:
        yield from unmeasured_thresholds(thresholds)
        yield from _unmeasured_watches(manifest, cases)


def _unmeasured_watches(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[str]:
    for watch in manifest.gate.watch:
        for target, value in owed_values(watch.figure, manifest, cases).items():
            if value is None:
                where = f" on `{target}`" if len(manifest.targets) > 1 else ""
                advice = "have it reported, or take it out of `watch`"
                yield f"`{watch.figure}`{where} is watched, but was not measured in every trial; {advice}"


def _beyond_the_rates(rules: GateRules, cases: Sequence[CaseResult], where: str, *, means: bool) -> Iterator[str]:
    """With `means` to bound, what a graded case left ungraded is missed too: it may have been its worst score."""
    counts = count(cases)
    graded, lost = f"{counts.graded:,} of {counts.planned:,} graded", counts.infrastructure_failure
    decided = (case for case in cases if case.disposition in ("passed", "behavior_failure"))
    partly = sum(case.incomplete for case in decided) if means else 0
    if lost and lost / counts.planned > rules.max_infrastructure_rate:
        yield f"{counted(lost, 'case')} could not run{where} ({graded})"
    elif partly and (lost + partly) / counts.planned > rules.max_infrastructure_rate:
        yield f"{counted(partly, 'case')} ran only in part{where}, so the means miss some of their figures"
    elif counts.skipped and counts.skipped / counts.planned > rules.max_skip_rate:
        limit = f"above the limit of {rules.max_skip_rate:.0%}"
        yield f"{counted(counts.skipped, 'case')} skipped{where}, {limit} ({graded})"
    elif not counts.graded:
        yield f"nothing was graded{where} ({graded})"
    elif counts.graded < counts.planned and not counts.passed and _only_known_failures(cases):
        yield f"nothing but known failures was graded{where} ({graded})"


def _only_known_failures(cases: Sequence[CaseResult]) -> bool:
    return all(case.eval.known_failure for case in cases if case.disposition == "behavior_failure")
