"""What changed against the baseline, in the words that the comment and the log share."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evalgate.base.records import BaselineInfo
from evalgate.base.text import clip, counted, listed
from evalgate.gate.changes import fallen_suites, tally
from evalgate.gate.decision import CaseResult, Comparison, Delta, MustPass
from evalgate.gate.drift import LATENCY
from evalgate.report import figures
from evalgate.report.report import Report

_ORDER = ("regressed", "undecided", "fixed", "flaky", "already failing", "new", "edited", "removed")
_KNOWN = "known to fail"
WEATHER = "The stored latencies are of another day, so they also differ by the load on the provider and the runner."
_MUST_PASS: dict[MustPass, str | None] = {
    "no_baseline": None,  # the verdict's reason says it once for all
    "new": "new, so it must pass",
    "changed": "graded by another judge there, so it must pass",
    "ungraded": "it could not run on the baseline, so it must pass",
    "thin": "the baseline has under five repeats, so it must pass",
}


@dataclass(frozen=True)
class DeltaRow:
    name: str
    baseline: str
    here: str
    difference: str
    interval: str  # 95%, of the difference
    cases: int  # that both sides measured


def kind_of(report: Report, case: CaseResult) -> str | None:
    """One of `_ORDER`, or that it is known to fail; null for a case with nothing to tell."""
    comparison = report.decision.comparison
    if case.eval.known_failure and not case.eval.critical:
        return {"passed": "fixed", "behavior_failure": _KNOWN}.get(case.disposition)
    if comparison is None:
        return _KNOWN if case.excused else None
    if case.change == "new" and (case.edited or case.must_pass == "changed"):  # the latter, by another judge
        return "edited" if case.edited else None
    if case.key in comparison.fell_together:
        return "regressed"
    if case.change in ("regressed", "new"):
        return case.change
    if case.change == "improved":
        return "fixed"
    before = comparison.baseline_cases.get(case.key)
    if case.disposition != "behavior_failure" or not (before and before.trials):
        return None
    if case.change == "undecided":
        return "undecided"
    return "flaky" if case.passes or 2 * before.passes >= before.trials else "already failing"


def standing(report: Report, case: CaseResult) -> str | None:
    """What to say beside a failed case, such as "regressed: passed 5 of 5 times on main, 0 of 12 times now"."""
    comparison = report.decision.comparison
    if case.eval.known_failure:
        return f"{'was a ' if case.disposition == 'passed' else ''}known failure: {clip(case.eval.known_failure, 200)}"
    if comparison is None:
        return f"{'flaky: ' if case.flaky else ''}{tally(case, None)}" if case.trials > 1 else None
    if case.unsettled:
        return f"undecided, since too few trials were graded: {tally(case, comparison)}"
    kind = _MUST_PASS[case.must_pass] if case.must_pass and case.change != "regressed" else kind_of(report, case)
    kind = "edited, so it must pass" if case.edited and case.must_pass in ("new", "changed") else kind
    return f"{kind}: {tally(case, comparison)}" if kind else tally(case, comparison)


def other_changes(report: Report) -> dict[str, list[tuple[str, str]]]:
    """By kind, the name and counts of each case that changed and is not a failure held against the run."""
    comparison = report.decision.comparison
    groups: dict[str, list[tuple[str, str]]] = {kind: [] for kind in (_KNOWN, *_ORDER)}
    for case in report.decision.cases:
        if (
            not report.blocks(case)
            and (case.excused or case.disposition != "behavior_failure")
            and (kind := kind_of(report, case))
        ):
            said = standing(report, case) if case.eval.known_failure else None
            groups[kind].append((report.label(case), said or (tally(case, comparison) if case.trials else "")))
    groups["removed"] = [(case, "") for case in report.decision.edits.removed]
    return {kind: cases for kind, cases in groups.items() if cases}


def summary(report: Report) -> str | None:
    """Such as "Against main: 1 regressed, 2 flaky."."""
    manifest, comparison = report.manifest, report.decision.comparison
    if not report.decision.counts.graded:
        return None
    if comparison is None:
        if manifest.gate.mode != "regression" or manifest.records_baseline:
            is_idle = manifest.gate.watch and not manifest.records_baseline
            return "There is no baseline, so nothing is watched." if is_idle else None
        # The action, and a stored run that was refused, say why in a note.
        why = (
            ""
            if manifest.notes
            else " None was given: name one with `--baseline`, `--baseline-ref` or `--baseline-url`."
        )
        unwatched = ", and nothing is watched" if manifest.gate.watch else ""
        return f"There is no baseline, so every case must pass{unwatched}.{why}"
    if not comparison.called:
        failed = report.decision.counts.behavior_failure
        return "The live baseline was not called" + ("." if failed else ", since no case failed.")
    kinds = Counter(kind_of(report, case) for case in report.decision.cases)
    kinds["removed"] = len(report.decision.edits.removed)
    found = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _ORDER if kinds[kind])
    if not (comparison.suites or (manifest.guide and any(case.trials for case in comparison.baseline_cases.values()))):
        return f"No case could be compared with {comparison.name}" + (f": {found}." if found else ".")
    moved = any(drift.change != "unchanged" for drift in comparison.drifts)
    calm = "the same cases pass" if moved else "no change in the cases compared"
    sentences = [f"Against {comparison.name}: {found or calm}."]
    if manifest.gate.mode != "regression":  # where the verdict's reasons say so
        sentences += (f"{text[0].upper()}{text[1:]}." for text in fallen_suites(manifest, comparison))
        if report.decision.verdict == "passed" and (kinds["regressed"] or sentences[1:]):
            sentences.append("That would block only with `gate: {mode: regression}`.")
    return " ".join(sentences)


def repeats(report: Report) -> str | None:
    found = report.decision.reliability
    if found is None:
        return None
    return (
        f"{figures.percent(found.pass_all)} of cases passed every time, and {figures.percent(found.pass_one)} of "
        f"trials passed; {counted(found.flaky, 'case')} {'was' if found.flaky == 1 else 'were'} flaky."
    )


def about_baseline(report: Report) -> Iterator[str]:
    """Which baseline this is, and how far it can be trusted."""
    baseline, comparison = report.manifest.baseline, report.decision.comparison
    if baseline is None or comparison is None or not report.decision.counts.graded:
        return
    gating = report.manifest.gate.mode == "regression"
    places = ", ".join(f"`{target.location}`" for target in baseline.targets[:10])
    yield (
        f"The baseline is live at {places}."
        if baseline.kind == "live"
        else f"The baseline was stored{_whence(baseline)}."
    )
    if report.manifest.guide:
        yield f"The run that was stored{_whence(report.manifest.guide)} only said where to look."
    if baseline.kind == "stored" and any(
        each.figure == LATENCY and each.change == "unchanged" for each in comparison.drifts
    ):
        yield WEATHER
    if comparison.called and (keys := report.manifest.sent_to_baseline):
        yield f"It was sent this run's own {listed(keys)}, so a change there is not compared."
    if not gating:
        what = "Apart from `watch`, the" if report.manifest.gate.watch else "The"
        yield f"{what} comparison does not gate; `gate: {{mode: regression}}` makes it."
    elif comparison.thin:
        yield (
            f"It has fewer than five repeats of {counted(comparison.thin, 'case')}, which is too thin to tell chance: "
            "what passed there must pass, and the false-alarm bound does not apply."
        )
    if baseline.kind == "stored" and gating:
        how = "rerun its workflow run" if baseline.origin.run_url else "run its commit with `--repeats 5`"
        yield f"A lucky baseline can block many pull requests; to record it again, {how}."
    if comparison.extra_trials or not comparison.budget:
        took = f"{counted(comparison.extra_trials, 'extra trial')} of at most {comparison.budget:,}"
        yield f"A case that fails is run again, to tell a regression from chance. That took {took}."


def _whence(baseline: BaselineInfo) -> str:
    origin = baseline.origin
    source = " at ".join(f"`{part}`" for part in (origin.branch, origin.commit and origin.commit[:7]) if part)
    day = f" on {baseline.started_at[:16].replace('T', ' at ')} UTC" if baseline.started_at else ""
    return f" from {source}{day}" if source else day


def delta_rows(comparison: Comparison | None) -> list[DeltaRow]:
    return [_delta_row(delta) for delta in comparison.deltas] if comparison else []


def _points(share: float) -> str:
    return f"{share * 100:.1f} pts"


_Format = Callable[[float], str]
_UNITS: dict[str, tuple[str, _Format, _Format]] = {
    "pass_rate": ("Trials passed", figures.percent, _points),
    "latency_s": ("Mean latency", figures.seconds, figures.seconds),
    "cost_usd": ("Cost per trial", figures.dollars, figures.dollars),
}


def _delta_row(delta: Delta) -> DeltaRow:
    name, level, step = _UNITS.get(delta.name) or (delta.name, figures.number, figures.number)

    def signed(value: float) -> str:
        size = step(round(abs(value), 9))
        return size if size == step(0) else f"{'+' if value > 0 else '−'}{size}"

    interval = " to ".join(map(signed, delta.interval)) if delta.interval else "too few cases"
    before, here = level(delta.baseline), level(delta.head)
    return DeltaRow(name, before, here, signed(delta.head - delta.baseline), interval, delta.cases)
