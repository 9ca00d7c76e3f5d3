"""The end of the log: failures, the table and the verdict."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.text import clip, counted
from evalgate.gate.decision import CaseResult, EvalResult
from evalgate.report import changes, figures
from evalgate.report.causes import Cause
from evalgate.report.edits import edits_in_full
from evalgate.report.misses import Miss, in_short
from evalgate.report.report import Report, cause_of, needs_attention, with_remarks
from evalgate.report.worsenings import worsenings_of

MOST_FAILURES = 10
MOST_CHANGES = 5
MOST_EVALS = 50
_COLOURS = {"passed": "32", "failed": "31", "invalid": "31", "inconclusive": "33"}
_INDENT = " " * 8


def print_report(report: Report, console: Console, folder: Path, *, is_shared: bool = True) -> None:
    """A log that `is_shared`, as one in CI is, shows no value of a tool's argument."""
    decision = report.decision
    if decision.verdict == "invalid":
        for problem in decision.reasons:
            console.error(problem)
        return
    if report.has_trials:
        console.say(_details(report, is_shared=is_shared))
    for note in decision.notes:
        console.warn(note)
    console.say(f"{report.headline}: {decision.reasons[0]}", colour=_COLOURS[decision.verdict])
    for reason in decision.reasons[1:]:
        console.say(f"  and {reason}")
    for note in report.provenance:
        console.say(note)
    console.say(f"Report: {folder / 'report.html'}")


def _details(report: Report, *, is_shared: bool) -> str:
    """All that stands above the verdict, with an empty line after each section."""
    failures = partial(_failures, is_shared=is_shared)
    sections = (_summary, failures, _changes, _outages, _evals_table, _targets_table, _deltas_table, _remarks)
    lines = []
    for section in sections:
        if section_lines := list(section(report)):
            lines += [*section_lines, ""]
    return "\n".join(lines)


def _line(text: str, length: int = 200) -> str:
    """The start of a text on one line."""
    return clip(" ".join(text[: 50 * length].split()), length)


def _summary(report: Report) -> Iterator[str]:
    if comparison := changes.summary(report):
        yield _line(comparison, 1000)
    for worsening in worsenings_of(report):
        if worsening.text:
            yield _line(worsening.text, 1000)
    for edit in edits_in_full(report.decision.edits):
        yield _line(edit, 1000)


def _failures(report: Report, *, is_shared: bool) -> Iterator[str]:
    """Those that need attention. The others are listed among the changes."""
    causes = [cause for cause in report.blocking + report.tolerated if needs_attention(cause.cases[0])]
    for cause in causes[:MOST_FAILURES]:
        example = cause.cases[0]
        yield with_remarks(f"FAILED  {_members(report, cause)}", _failure_remarks(report, example))
        if place := report.failed_at(example):
            yield f"{_INDENT}at {_line(place)}"
        for miss in report.misses(example, compared=True):
            yield from _miss_lines(report, in_short(miss), is_shared=is_shared)
    if rest := sum(len(cause.cases) for cause in causes[MOST_FAILURES:]):
        yield f"{_INDENT}and {counted(rest, 'more failure')} in the report"


def _failure_remarks(report: Report, case: CaseResult) -> list[str]:
    remarks = []
    if case.eval.critical:
        remarks.append("critical")
    if case.excused:
        remarks.append("does not block")
    if standing := changes.standing(report, case):
        remarks.append(standing)
    return remarks


def _members(report: Report, cause: Cause) -> str:
    example = report.label(cause.cases[0])
    if len(cause.cases) == 1:
        return example
    return f"{len(cause.cases):,} cases{report.spread(cause)}, such as {example}"


def _miss_lines(report: Report, miss: Miss, *, is_shared: bool) -> Iterator[str]:
    if report.manifest.plan.private:
        yield f"{_INDENT}{_line(miss.label)} failed{' (soft)' if miss.soft else ''}"
        return
    expected = _line(miss.expected)
    if miss.soft:
        expected += " (soft)"
    got = _line(miss.got)
    if miss.reason:
        got += f" ({_line(miss.reason)})"

    texts = {}
    if miss.variables:
        texts["vars"] = _line(miss.variables)
    texts["expected"] = expected
    comparison = report.decision.comparison
    if comparison and miss.before == miss.got and miss.passed_before is False:
        texts[f"got on {comparison.name}"] = "(failed too)"
    elif comparison and miss.before == miss.got and miss.passed_before:
        texts[f"got on {comparison.name}"] = f"{_line(miss.got)} (passed)"
    elif comparison and miss.before:
        texts[f"got on {comparison.name}"] = _line(miss.before)
    got_label = "got now" if miss.before else "got"
    texts[got_label] = got

    width = max(len(label) for label in texts)
    for label, text in texts.items():
        yield f"{_INDENT}{label.ljust(width)} {text}"
    if not is_shared:
        for difference in miss.arguments[:MOST_CHANGES]:
            values = f"expected {_line(difference.before)}, got {_line(difference.now)}"
            yield f"{_INDENT}{' ' * width} {_line(difference.path)}: {values}"


def _changes(report: Report) -> Iterator[str]:
    for kind, cases in changes.other_changes(report).items():
        if kind in ("edited", "removed"):  # the summary names these
            continue
        if kind in ("fixed", "new"):
            yield f"{kind}:"
        else:
            yield f"{kind}, does not block:"
        for label, tally in cases[:MOST_CHANGES]:
            text = f"{label} ({tally})" if tally else label
            yield _INDENT + _line(text)
        if len(cases) > MOST_CHANGES:
            yield f"{_INDENT}and {len(cases) - MOST_CHANGES:,} more in the report"


def _outages(report: Report) -> Iterator[str]:
    for cause in report.outages[:MOST_FAILURES]:
        example = cause.cases[0]
        yield f"COULD NOT RUN  {_members(report, cause)}: {_line(cause_of(example), 500)}"
        if place := report.failed_at(example):
            yield f"{_INDENT}at {_line(place)}"
        if detail := report.detail(example):
            yield _INDENT + _line(detail, 500)


def _evals_table(report: Report) -> Iterator[str]:
    """Evals in which every case passed come last."""
    results = sorted(report.decision.evals, key=lambda result: result.counts.passed == result.counts.planned)
    header = ["Eval", "Passed", "Failed", "Could not run", "Skipped", "Latency p50", "Scores"]
    yield from _aligned(header, [_eval_row(report, result) for result in results[:MOST_EVALS]])
    if len(results) > MOST_EVALS:
        yield f"and {counted(len(results) - MOST_EVALS, 'more eval')} in the report"


def _eval_row(report: Report, result: EvalResult) -> list[str]:
    name = result.eval.id
    if report.has_several_targets:
        name += f" on {result.target}"
    return [
        _line(name, 60),
        f"{result.counts.passed:,}",
        f"{result.counts.behavior_failure:,}",
        f"{result.counts.infrastructure_failure:,}",
        f"{result.counts.skipped:,}",
        figures.seconds(result.metrics.latency_p50_s),
        ", ".join(f"{score} {figures.number(mean)}" for score, mean in result.metrics.scores.items()),
    ]


def _targets_table(report: Report) -> Iterator[str]:
    targets = figures.target_rows(report)
    if not targets:
        return
    rows = [[_line(row.name, 60), row.pass_rate, row.latency, row.cost, row.location] for row in targets]
    yield from _aligned(["Target", "Pass rate", "Latency p50", "Cost per trial", "Tested"], rows)
    if about := figures.about_counts(report):
        yield about


def _deltas_table(report: Report) -> Iterator[str]:
    comparison = report.decision.comparison
    if comparison is None or not comparison.deltas:
        return
    deltas = changes.delta_rows(comparison)
    shared = f"Over {counted(deltas[0].cases, 'shared case')}"
    rows = [[_line(row.name, 60), row.baseline, row.here, row.difference, row.interval] for row in deltas]
    yield from _aligned([shared, f"On {comparison.name}", "Now", "Difference", "95% interval"], rows)
    yield changes.about_deltas(report)


def _remarks(report: Report) -> Iterator[str]:
    yield from changes.about_baseline(report)
    if repeats := changes.repeats(report.decision.reliability):
        yield f"With repeats, {repeats}"
    if report.evidence.retries:
        yield f"It took {figures.retries(report.evidence.retries)}."


def _aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table's lines. The first and last columns are aligned left, and the numbers between them right."""
    table = [header, *rows]
    widths = [len(max(column, key=len)) for column in zip(*table, strict=True)]
    for name, *numbers, last in table:
        cells = [number.rjust(width) for number, width in zip(numbers, widths[1:-1], strict=True)]
        yield "  ".join([name.ljust(widths[0]), *cells, last]).rstrip()
