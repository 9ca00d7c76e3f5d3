"""The end of the log: failures, the table and the verdict."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalgate.console import Console
from evalgate.report import figures
from evalgate.report.report import Report
from evalgate.values import clip, counted

MOST_FAILURES = 10
MOST_EVALS = 50
_COLOURS = {"passed": "32", "failed": "31", "invalid": "31", "inconclusive": "33"}


def print_report(report: Report, console: Console, folder: Path) -> None:
    decision = report.decision
    if decision.verdict == "invalid":
        for problem in decision.reasons:
            console.error(problem)
        return
    if any(case.planned for case in decision.cases):
        console.say("\n".join([*_failures(report), *_outages(report), *_table(report), ""]))
    console.say(f"{report.headline}: {decision.reasons[0]}", colour=_COLOURS[decision.verdict])
    for reason in decision.reasons[1:]:
        console.say(f"  and {reason}")
    console.say(f"Report: {folder / 'report.html'}")


def _line(text: str, length: int = 200) -> str:
    return clip(" ".join(text[: 50 * length].split()), length)


def _failures(report: Report) -> Iterator[str]:
    failed = report.failures()
    for case in failed[:MOST_FAILURES]:
        trials = f" ({'flaky, ' if case.flaky else ''}passed {case.passes} of {case.trials})" if case.trials > 1 else ""
        yield f"FAIL  {report.label(case)}{trials}"
        for miss in report.misses(case):
            yield f"      expected {_line(miss.expected)}{' (soft)' if miss.soft else ''}"
            yield f"      got      {_line(miss.got)}" + (f" ({_line(miss.reason)})" if miss.reason else "")
    if failed[MOST_FAILURES:]:
        yield f"      and {counted(len(failed) - MOST_FAILURES, 'more failure')} in the report"
    if failed:
        yield ""


def _outages(report: Report) -> Iterator[str]:
    outages = report.outages()
    for cause, cases in list(outages.items())[:MOST_FAILURES]:
        yield f"INFRA {report.label(cases[0])}{f' and {len(cases) - 1:,} more' if cases[1:] else ''}: {_line(cause, 500)}"
        if detail := report.detail(cases[0]):
            yield f"      {_line(detail, 500)}"
    if outages:
        yield ""


def _table(report: Report) -> Iterator[str]:
    several = len(report.manifest.targets) > 1
    evals = sorted(report.decision.evals, key=lambda each: each.counts.passed == each.counts.planned)
    rows = [["Eval", "Passed", "Failed", "Could not run", "Skipped", "Latency p50", "Scores"]]
    for each in evals[:MOST_EVALS]:
        counts = vars(each.counts).values()
        scores = ", ".join(f"{name} {figures.number(mean)}" for name, mean in each.metrics.scores.items())
        name = _line(f"{each.eval.id} on {each.target}" if several else each.eval.id, 60)
        rows.append([name, *map("{:,}".format, counts), figures.seconds(each.metrics.latency_p50_s), scores])
    yield from _aligned(rows)
    if evals[MOST_EVALS:]:
        yield f"and {counted(len(evals) - MOST_EVALS, 'more eval')} in the report"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, scores in rows:
        cells = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False))
        yield "  ".join([name.ljust(widths[0]), *cells, scores]).rstrip()
