"""The end of the log: failures, the table and the verdict."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.text import clip, counted, joined
from evalgate.report import changes, figures
from evalgate.report.causes import Cause
from evalgate.report.edits import edits_in_full
from evalgate.report.misses import Miss, in_short
from evalgate.report.report import Report, cause_of
from evalgate.report.totals import target_rows
from evalgate.report.worsenings import worsenings

MOST_FAILURES = 10
MOST_CHANGES = 5
MOST_EVALS = 50
_COLOURS = {"passed": "32", "failed": "31", "invalid": "31", "inconclusive": "33"}


def print_report(report: Report, console: Console, folder: Path) -> None:
    decision = report.decision
    if decision.verdict == "invalid":
        for problem in decision.reasons:
            console.error(problem)
        return
    if any(case.planned for case in decision.cases):
        parts = (_summary, _failures, _changes, _outages, _table, _targets, _figures)
        console.say("\n".join([*(line for part in parts for line in part(report)), ""]))
    for note in decision.notes:
        console.warn(note)
    console.say(f"{report.headline}: {decision.reasons[0]}", colour=_COLOURS[decision.verdict])
    for reason in decision.reasons[1:]:
        console.say(f"  and {reason}")
    for note in report.provenance:
        console.say(note)
    console.say(f"Report: {folder / 'report.html'}")


def _line(text: str, length: int = 200) -> str:
    return clip(" ".join(text[: 50 * length].split()), length)


def _summary(report: Report) -> Iterator[str]:
    said = [changes.summary(report), *worsenings(report), *edits_in_full(report.decision.edits)]
    if lines := [_line(text, 1000) for text in said if text]:
        yield from (*lines, "")


def _failures(report: Report) -> Iterator[str]:
    """A baseline's excuses are among the changes."""
    causes = [*report.blocking, *(cause for cause in report.tolerated if not cause.cases[0].excused)]
    for cause in causes[:MOST_FAILURES]:
        case = cause.cases[0]
        weight = "critical" if case.eval.critical else None if report.blocks(case) else "does not block"
        remarks = joined("; ", weight, changes.standing(report, case))
        yield f"FAILED  {_members(report, cause)}" + (f" ({remarks})" if remarks else "")
        for miss in report.misses(case, compared=True):
            yield from _miss(report, in_short(miss))
    if rest := sum(len(cause.cases) for cause in causes[MOST_FAILURES:]):
        yield f"        and {counted(rest, 'more failure')} in the report"
    if causes:
        yield ""


def _members(report: Report, cause: Cause) -> str:
    example = report.label(cause.cases[0])
    return f"{len(cause.cases):,} cases{report.spread(cause)}, such as {example}" if cause.cases[1:] else example


def _miss(report: Report, miss: Miss) -> Iterator[str]:
    comparison = report.decision.comparison
    parts = {"expected": _line(miss.expected) + (" (soft)" if miss.soft else "")}
    if comparison and miss.before:
        parts[f"got on {comparison.name}"] = _line(miss.before)
    parts["got now" if miss.before else "got"] = _line(miss.got) + (f" ({_line(miss.reason)})" if miss.reason else "")
    width = max(map(len, parts))
    return (f"        {label.ljust(width)} {text}" for label, text in parts.items())


def _changes(report: Report) -> Iterator[str]:
    groups = {kind: cases for kind, cases in changes.other_changes(report).items() if kind not in ("edited", "removed")}
    for kind, cases in groups.items():
        named = [_line(f"{name} ({tally})" if tally else name) for name, tally in cases[:MOST_CHANGES]]
        rest = [f"and {len(cases) - MOST_CHANGES:,} more in the report"] if cases[MOST_CHANGES:] else []
        title = kind if kind in ("fixed", "new") else f"{kind}, does not block"
        yield from (f"{title}:", *(f"        {line}" for line in named + rest))
    if groups:
        yield ""


def _figures(report: Report) -> Iterator[str]:
    if (comparison := report.decision.comparison) and (deltas := changes.delta_rows(comparison)):
        shared = f"Over {counted(deltas[0].cases, 'shared case')}"
        header = [shared, f"On {comparison.name}", "Now", "Difference", "95% interval"]
        rows = ([_line(row.name, 60), row.baseline, row.here, row.difference, row.interval] for row in deltas)
        yield from ("", *_aligned([header, *rows]))
    sentences = list(changes.about_baseline(report))
    if repeats := changes.repeats(report):
        sentences.append(f"With repeats, {repeats}")
    if retries := report.evidence.retries:
        sentences.append(f"It took {figures.retries(retries)}.")
    if sentences:
        yield from ("", *sentences)


def _outages(report: Report) -> Iterator[str]:
    for cause in report.outages[:MOST_FAILURES]:
        yield f"COULD NOT RUN  {_members(report, cause)}: {_line(cause_of(cause.cases[0]), 500)}"
        if detail := report.detail(cause.cases[0]):
            yield f"        {_line(detail, 500)}"
    if report.outages:
        yield ""


def _targets(report: Report) -> Iterator[str]:
    if rows := [
        [_line(row.name, 60), row.pass_rate, row.latency, row.cost, row.location] for row in target_rows(report)
    ]:
        yield from ("", *_aligned([["Target", "Pass rate", "Latency p50", "Cost per trial", "Tested"], *rows]))


def _table(report: Report) -> Iterator[str]:
    several = len(report.manifest.targets) > 1
    evals = sorted(report.decision.evals, key=lambda each: each.counts.passed == each.counts.planned)
    rows = [["Eval", "Passed", "Failed", "Could not run", "Skipped", "Latency p50", "Scores"]]
    for result in evals[:MOST_EVALS]:
        passed, failed, *ungraded = map("{:,}".format, vars(result.counts).values())
        scores = ", ".join(f"{name} {figures.number(mean)}" for name, mean in result.metrics.scores.items())
        name = _line(f"{result.eval.id} on {result.target}" if several else result.eval.id, 60)
        rows.append([name, passed, failed, *ungraded, figures.seconds(result.metrics.latency_p50_s), scores])
    yield from _aligned(rows)
    if evals[MOST_EVALS:]:
        yield f"and {counted(len(evals) - MOST_EVALS, 'more eval')} in the report"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, scores in rows:
        cells = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False))
        yield "  ".join([name.ljust(widths[0]), *cells, scores]).rstrip()
