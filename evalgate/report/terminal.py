"""The end of the log: failures, the table and the verdict."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.text import clip, counted
from evalgate.report import changes, figures
from evalgate.report.edits import edits_in_full
from evalgate.report.report import Report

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
        parts = (_summary, _failures, _changes, _outages, _table, _figures)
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
    said = [changes.summary(report), *changes.drifts(report), *edits_in_full(report.decision.edits)]
    if lines := [_line(text, 1000) for text in said if text]:
        yield from (*lines, "")


def _failures(report: Report) -> Iterator[str]:
    failed = report.blocking()
    for case in failed[:MOST_FAILURES]:
        standing = changes.standing(report, case)
        yield f"FAIL  {report.label(case)}" + (f" ({standing})" if standing else "")
        for miss in report.misses(case):
            yield f"      expected {_line(miss.expected)}{' (soft)' if miss.soft else ''}"
            yield f"      got      {_line(miss.got)}" + (f" ({_line(miss.reason)})" if miss.reason else "")
    if failed[MOST_FAILURES:]:
        yield f"      and {counted(len(failed) - MOST_FAILURES, 'more failure')} in the report"
    if failed:
        yield ""


def _changes(report: Report) -> Iterator[str]:
    groups = {kind: cases for kind, cases in changes.other_changes(report).items() if kind not in ("edited", "removed")}
    for kind, cases in groups.items():
        named = [_line(f"{name} ({tally})" if tally else name) for name, tally in cases[:MOST_CHANGES]]
        rest = [f"and {len(cases) - MOST_CHANGES:,} more in the report"] if cases[MOST_CHANGES:] else []
        yield from (f"{kind}:", *(f"      {line}" for line in named + rest))
    if groups:
        yield ""


def _figures(report: Report) -> Iterator[str]:
    if deltas := changes.delta_rows(report.decision.comparison):
        header = [f"Over {counted(deltas[0].cases, 'shared case')}", "Baseline", "Here", "Difference", "95% interval"]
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
    outages = report.outages()
    for cause, cases in list(outages.items())[:MOST_FAILURES]:
        others = f" and {len(cases) - 1:,} more" if cases[1:] else ""
        yield f"INFRA {report.label(cases[0])}{others}: {_line(cause, 500)}"
        if detail := report.detail(cases[0]):
            yield f"      {_line(detail, 500)}"
    if outages:
        yield ""


def _table(report: Report) -> Iterator[str]:
    several = len(report.manifest.targets) > 1
    evals = sorted(report.decision.evals, key=lambda each: each.counts.passed == each.counts.planned)
    rows = [["Eval", "Passed", "Failed", "Could not run", "Skipped", "Latency p50", "Scores"]]
    for result in evals[:MOST_EVALS]:
        passed, failed, *ungraded = map("{:,}".format, vars(result.counts).values())
        failed += f" ({result.excused:,} excused)" if result.excused else ""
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
