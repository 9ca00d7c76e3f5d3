"""What changed against the baseline, in the words that the comment and the log share."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from evalgate.base.frozen import frozen
from evalgate.base.manifest import BaselineInfo, Manifest, Plan
from evalgate.base.text import clip, counted, joined, listed
from evalgate.gate.comparison_rules import fallen_suites, tally
from evalgate.gate.decision import CaseResult, Comparison, Delta, MustPass, Reliability
from evalgate.gate.drift import LATENCY
from evalgate.gate.metrics import on_targets
from evalgate.report import figures
from evalgate.report.report import Report, day_and_time, needs_attention

_KINDS = ("regressed", "undecided", "fixed", "flaky", "already failing", "new and failing", "new", "edited", "removed")
_KNOWN = "known to fail"
LATENCY_CAVEAT = (
    "The stored latencies are of another day, so they also differ by the load on the provider and the runner."
)
_MUST_PASS: dict[MustPass, str | None] = {
    "no_baseline": None,  # the verdict's reason says it once for all
    "new": "new and failing, with no result on the baseline",
    "changed": "graded by another judge there, so it must pass",
    "ungraded": "it could not run on the baseline, so it must pass",
    "thin": "the baseline has under five repeats, so it must pass",
    "not_base": None,
}


@frozen
class DeltaRow:
    name: str
    baseline: str
    here: str
    difference: str
    interval: str  # 95%, of the difference
    cases: int  # that both sides measured


def kind_of(report: Report, case: CaseResult) -> str | None:
    """How the case changed: one of `_KINDS`, or that it is known to fail. None if there is nothing to tell."""
    if case.eval.known_failure and not (case.eval.critical or case.broke_ban):
        if case.disposition == "passed":
            return "fixed"
        return _KNOWN if case.failed else None
    if report.decision.comparison is None:
        # A recording's failures are known from then on. One that `min_pass_rate` allows is not.
        return _KNOWN if case.waived else None
    return _kind_against_baseline(case, report.decision.comparison)


def _kind_against_baseline(case: CaseResult, comparison: Comparison) -> str | None:
    if case.change == "new" and case.must_pass == "changed":  # only its judge is another
        return None
    if case.change == "regressed" or case.key in comparison.fell_together:
        return "regressed"
    if case.change == "new":
        return "new and failing" if case.failed else "new"
    if case.change == "improved":
        return "fixed"
    if case.edited and not case.failed:
        return "edited"
    before = comparison.baseline_cases.get(case.key)
    if not (case.failed and before and before.trials):
        return None
    if case.change == "undecided":
        return "undecided"
    if case.passes or 2 * before.passes >= before.trials:
        return "flaky"
    return "already failing"


def standing(report: Report, case: CaseResult) -> str | None:
    """What to say beside a failed case, such as "regressed: passed 5 of 5 times on main, 0 of 12 times now"."""
    if case.eval.known_failure and not case.broke_ban:
        known = f"known failure: {clip(case.eval.known_failure, 200)}"
        if case.disposition == "passed":
            return f"was a {known}"
        return known
    comparison = report.decision.comparison
    if comparison is None and case.trials <= 1:
        return None
    if label := _standing_label(report, case):
        return f"{label}: {tally(case, comparison)}"
    return tally(case, comparison)


def _standing_label(report: Report, case: CaseResult) -> str | None:
    if report.decision.comparison is None:
        return "flaky" if case.flaky else None
    if case.broke_ban:
        return "broke a ban"
    if case.unsettled:
        return "undecided, since too few trials were graded"
    if case.must_pass and case.change != "regressed":
        return _MUST_PASS[case.must_pass]
    kind = kind_of(report, case)
    if case.edited and kind != "edited":
        return joined(", ", "edited", kind)
    return kind


def other_changes(report: Report) -> dict[str, list[tuple[str, str]]]:
    """By kind, the label and counts of each case that changed, apart from the failures that need attention."""
    groups: dict[str, list[tuple[str, str]]] = {kind: [] for kind in (_KNOWN, *_KINDS)}
    for case in report.decision.cases:
        if needs_attention(case):
            continue
        if kind := kind_of(report, case):
            groups[kind].append((report.label(case), _counts_or_known_failure(report, case)))
    groups["removed"] = [(case_id, "") for case_id in report.decision.edits.removed]
    return {kind: cases for kind, cases in groups.items() if cases}


def _counts_or_known_failure(report: Report, case: CaseResult) -> str:
    if case.eval.known_failure:
        return standing(report, case) or ""
    if case.trials:
        return tally(case, report.decision.comparison)
    return ""


def summary(report: Report) -> str | None:
    """The comparison in a sentence or two, such as "Against main: 1 regressed, 2 flaky."."""
    decision = report.decision
    comparison = decision.comparison
    if not decision.counts.graded:
        return None
    if comparison is None:
        return _summary_without_baseline(report.manifest)
    if comparison.flaw and report.manifest.plan.has_live_baseline:
        return "No case was compared with the baseline."
    if not comparison.called:
        if decision.counts.behavior_failure:
            return "The live baseline was not called."
        return joined(" ", "The live baseline was not called, since no case failed.", _what_is_ruled_out(report))

    changes = _counts_of_changes(report)
    if not _any_case_was_compared(report.manifest.plan, comparison):
        if changes:
            return f"No case could be compared with {comparison.name}: {changes}."
        return f"No case could be compared with {comparison.name}."

    sentences = [f"Against {comparison.name}: {changes or _no_change(comparison)}."]
    if report.manifest.plan.gate.mode != "regression":  # in that mode, the verdict's reasons tell of these
        falls = fallen_suites(report.manifest.plan, comparison)
        for fall in falls:
            sentences.append(f"{fall[0].upper()}{fall[1:]}.")
        has_regressed = any(kind_of(report, case) == "regressed" for case in decision.cases)
        if decision.verdict == "passed" and (has_regressed or falls):
            sentences.append("That would block only with `gate: {mode: regression}`.")
    return joined(" ", *sentences, _what_is_ruled_out(report))


def _counts_of_changes(report: Report) -> str:
    """Such as "1 regressed on `small`, 2 removed"."""
    by_kind = defaultdict(list)
    for case in report.decision.cases:
        by_kind[kind_of(report, case)].append(case)
    counts = []
    for kind in _KINDS:
        if cases := by_kind[kind]:
            counts.append(f"{len(cases):,} {kind}{on_targets(report.manifest.plan, cases)}")
    if removed := report.decision.edits.removed:
        counts.append(f"{len(removed):,} removed")
    return ", ".join(counts)


def _what_is_ruled_out(report: Report) -> str | None:
    """How much a green run's trials are worth."""
    comparison = report.decision.comparison
    if report.decision.verdict != "passed" or comparison is None or comparison.rules_out is None:
        return None
    points = max(1, math.ceil(round(100 * comparison.rules_out, 6)))
    if points >= 100:
        return "The trials are too few to rule out any fall in the pass rate."
    return f"The trials rule out a fall in the pass rate of more than {counted(points, 'point')}, at 95%."


def _summary_without_baseline(manifest: Manifest) -> str | None:
    gate = manifest.plan.gate
    if manifest.plan.is_baseline_run:
        return None
    if gate.mode != "regression":
        return "There is no baseline, so nothing is watched." if gate.watch else None

    text = "There is no baseline, so every case must pass"
    if gate.watch:
        text += ", and nothing is watched"
    if manifest.presentation.notes:  # the action, and a stored run that was refused, say why in a note
        return f"{text}."
    return f"{text}. None was given: name one with `--baseline`, `--baseline-ref` or `--baseline-url`."


def _any_case_was_compared(plan: Plan, comparison: Comparison) -> bool:
    if comparison.suites:
        return True
    # With an advisory baseline, only some cases run on the live one, so the suite is not compared as a whole.
    return plan.advisory is not None and any(case.trials for case in comparison.baseline_cases.values())


def _no_change(comparison: Comparison) -> str:
    if any(drift.change != "unchanged" for drift in comparison.drifts):
        return "the same cases pass"
    return "no change in the cases compared"


def repeats(reliability: Reliability | None) -> str | None:
    """How steady the cases were, in a sentence; None for a run without repeats."""
    if reliability is None:
        return None
    steady = f"{figures.percent(reliability.pass_all)} of cases passed every time"
    trials = f"{figures.percent(reliability.pass_one)} of trials passed"
    verb = "was" if reliability.flaky == 1 else "were"
    return f"{steady}, and {trials}; {counted(reliability.flaky, 'case')} {verb} flaky."


def about_baseline(report: Report) -> Iterator[str]:
    """Sentences on which baseline this is, and how far it can be trusted."""
    plan = report.manifest.plan
    baseline = plan.baseline
    comparison = report.decision.comparison
    if baseline is None or comparison is None or not report.decision.counts.graded:
        return

    if baseline.kind == "live" and comparison.flaw and not comparison.called:
        return
    if baseline.kind == "live":
        yield f"The baseline is live at {listed(target.location for target in baseline.targets[:10])}."
    elif not baseline.evals:
        yield "The base branch has no suite yet, so every case is new."
        return
    else:
        yield f"The baseline was {_where_and_when_stored(baseline)}."
    if plan.advisory:
        yield f"A baseline that was {_where_and_when_stored(plan.advisory)} only chose which cases to run again."
    latency_is_unchanged = any(drift.figure == LATENCY and drift.change == "unchanged" for drift in comparison.drifts)
    if baseline.kind == "stored" and latency_is_unchanged:
        yield LATENCY_CAVEAT
    if comparison.called and plan.sent_to_baseline:
        yield f"It was sent this run's own {listed(plan.sent_to_baseline)}. Add `baseline-ref` to compare those too."

    if plan.gate.mode == "regression":
        yield from _limits_of_gating(baseline, comparison)
    elif plan.gate.watch:
        yield "Apart from `watch`, the comparison does not gate; `gate: {mode: regression}` makes it."
    else:
        yield "The comparison does not gate; `gate: {mode: regression}` makes it."
    if comparison.extra_trials or not comparison.budget:
        took = counted(comparison.extra_trials, "extra trial")
        if plan.gate.max_extra_trials is not None or 2 * comparison.extra_trials > comparison.budget:
            took += f" of at most {comparison.budget:,}"
        yield f"Cases are run again where a regression is in doubt. That took {took}."


def _limits_of_gating(baseline: BaselineInfo, comparison: Comparison) -> Iterator[str]:
    if comparison.thin:
        yield (
            f"It has fewer than five repeats of {counted(comparison.thin, 'case')}, which is too thin to tell chance: "
            "what passed there must pass, and the false-alarm bound does not apply."
        )
    if baseline.kind == "stored":
        how = "rerun its workflow run" if baseline.origin.run_url else "run its commit with more `--repeats`"
        yield f"A baseline that passed by luck can block many pull requests; to record it again, {how}."


def _where_and_when_stored(baseline: BaselineInfo) -> str:
    """Such as "stored from `main` at `9b1e77d` on 2026-01-05 at 09:30 UTC"."""
    sources = []
    if baseline.origin.branch:
        sources.append(f"`{baseline.origin.branch}`")
    if baseline.origin.commit:
        sources.append(f"`{baseline.origin.commit[:7]}`")
    text = "stored"
    if sources:
        text += f" from {' at '.join(sources)}"
    if baseline.started_at:
        text += f" on {day_and_time(baseline.started_at)}"
    return text


def delta_rows(comparison: Comparison | None) -> list[DeltaRow]:
    if comparison is None:
        return []
    return [_delta_row(delta) for delta in comparison.deltas]


def about_deltas(report: Report) -> str:
    """Why an interval may include a change that the verdict rules out, or no change where it confirms one."""
    comparison = report.decision.comparison
    if comparison is None or not comparison.deltas:
        return ""
    sentences = []
    if report.has_several_targets:
        sentences.append("These figures are of all the targets together.")
    if comparison.extra_trials:
        extra = counted(comparison.extra_trials, "extra trial")
        sentences.append(f"The table leaves out the {extra}, so the verdict can be surer than its intervals.")
    else:
        sentences.append("The intervals count cases, and the verdict counts trials, so it can be surer.")
    return " ".join(sentences)


def _points(share: float) -> str:
    return f"{share * 100:.1f} pts"


_Format = Callable[[float], str]
# By figure: its label, how to write a value, and how to write a difference. Any other figure is a score.
_FORMATS: dict[str, tuple[str, _Format, _Format]] = {
    "pass_rate": ("Trials passed", figures.percent, _points),
    "latency_s": ("Mean latency", figures.seconds, figures.seconds),
    "total_tokens": ("Tokens per trial", "{:,.0f}".format, "{:,.0f}".format),
    "cost_usd": ("Cost per trial", figures.dollars, figures.dollars),
}


def _delta_row(delta: Delta) -> DeltaRow:
    name, show_value, show_difference = _FORMATS.get(delta.name, (delta.name, figures.number, figures.number))
    interval = "too few cases"
    if delta.interval:
        low, high = delta.interval
        interval = f"{_signed(low, show_difference)} to {_signed(high, show_difference)}"
    return DeltaRow(
        name=name,
        baseline=show_value(delta.baseline),
        here=show_value(delta.head),
        difference=_signed(delta.head - delta.baseline, show_difference),
        interval=interval,
        cases=delta.cases,
    )


def _signed(difference: float, show: _Format) -> str:
    """A difference that shows as zero gets no sign."""
    magnitude = show(round(abs(difference), 9))
    if magnitude == show(0):
        return magnitude
    if difference > 0:
        return f"+{magnitude}"
    return f"−{magnitude}"
