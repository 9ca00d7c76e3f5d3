"""One line on a case or on a cause, within so many bytes."""

from collections.abc import Iterator

from markupsafe import Markup

from evalgate.base.text import counted
from evalgate.gate.decision import CaseResult
from evalgate.report.html.markup import code, line, link_within, prose, size
from evalgate.report.html.rows import MOST_CAUSES, causes_of
from evalgate.report.links import case_anchor, cause_anchor
from evalgate.report.misses import in_short
from evalgate.report.report import Report, cause_of

_CAUSE_BYTES = 400


def question_of(report: Report, case: CaseResult, room: int) -> Markup:
    if case.description:
        return line(case.description, room)
    shown = case.representative_try or next(iter(case.planned), None)
    turns = report.read(shown.id).turns if shown else ()
    return line((turns and turns[0].message) or case.eval.description or "", room)


def why(report: Report, case: CaseResult, room: int) -> Markup:
    if case.disposition == "infrastructure_failure":
        return line(cause_of(case).replace("`", ""), room)
    if case.disposition == "skipped" and case.representative_try:
        return line(report.read(case.representative_try.id).skip_reason or "", room)
    if case.disposition != "behavior_failure" or not (misses := report.misses(case)):
        return Markup()
    miss = in_short(misses[0])
    if report.manifest.private:
        return line(f"{miss.check} failed", room)
    more = f"; and {counted(len(misses) - 1, 'more failed check')}" if misses[1:] else ""
    room -= len(more)
    expected = line(f"Expected {miss.expected}" if miss.expected else f"{miss.check} failed", room // 2)
    reason = line(miss.reason or "", (room - size(expected)) // 2)
    got = line(miss.got, room - size(expected) - size(reason))
    return Markup("{}, got <q>{}</q>{}{}").format(expected, got, reason and Markup(" ({})").format(reason), more)


def cause_lines(report: Report) -> Iterator[tuple[str, str, Markup, Markup]]:
    """Tone, standing, members and why. None if no cause has two cases, since the rows then say as much."""
    causes = causes_of(report)
    for number, cause in enumerate(causes[:MOST_CAUSES] if any(each.cases[1:] for each in causes) else (), 1):
        case, count = cause.cases[0], len(cause.cases)
        example, where = link_within(case_anchor(case.id), code(report.label(case), 120)), prose(report.spread(cause))
        every = link_within(cause_anchor(number), counted(count, "case"))
        members = every + where + ", such as " + example if count > 1 else example
        if case.disposition == "infrastructure_failure":
            yield "infra", "COULD NOT RUN", members, why(report, case, _CAUSE_BYTES) + _detail(report, case)
        else:
            tone, standing = ("fail", "BLOCKS") if report.blocks(case) else ("skip", "DOES NOT BLOCK")
            yield tone, standing, members, why(report, case, _CAUSE_BYTES)


def _detail(report: Report, case: CaseResult) -> Markup:
    return ": " + line(detail, _CAUSE_BYTES) if (detail := report.detail(case)) else Markup()
