"""The case × target grid within its size. Each row has a line; the room that is left goes to conversations."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from markupsafe import Markup, escape

from evalgate.base.text import counted, joined
from evalgate.gate.decision import CaseResult
from evalgate.report.causes import Cause
from evalgate.report.html.conversation import Detail, Replay, replay_of
from evalgate.report.html.files import Gallery
from evalgate.report.html.markup import DOT, badge, code, line, link_within, prose, size
from evalgate.report.html.rows import CHANGES, MOST_CAUSES, CaseRow, causes_of, count_marks, rows_of
from evalgate.report.links import case_anchor, cause_anchor, row_name
from evalgate.report.misses import Miss, also_failed, in_short, place_of
from evalgate.report.report import Report, cause_of

MOST_BYTES = 8_500_000  # the rest of 10 MB is for the other sections
MOST_TROUBLED_REPLAYS = 1500
MOST_OTHER_REPLAYS = 200
_LINES_BYTES = 6_000_000
_LINE_MARKUP_BYTES = 90
# A line's words are its question and its reason.
_FEWEST_WORDS_BYTES = 140
_MOST_WORDS_BYTES = 480
_CAUSE_BYTES = 500
_FEWEST_REASON_BYTES = 100
_OTHER_REPLAYS_BYTES = 1_500_000
_LEAST_ROOM = 750_000  # for all conversations
_LEAST_REPLAY_BYTES = 8000
_LEAST_ATTEMPT_BYTES = 800
_DETAILS = (
    Detail(characters=100_000, other_attempts=200),
    Detail(characters=10_000, other_attempts=200),
    Detail(characters=2000, other_attempts=50),
    Detail(characters=2000, other_attempts=2),
    Detail(characters=2000, other_attempts=0),
    Detail(characters=300, other_attempts=0),
)
_LONGEST_OPENED = 20_000  # a longer replay would push the other failures out of sight
_FOLDED = '<details class="others">'
_MOST_COLUMNS = 5
_LONGEST_HEADING = 16
_LINES_A_GROUP = 100  # the browser lays out only the groups of lines that are in sight
# The words for the marks that show beside a case's id.
_TAGS = {
    "blocks": "blocks",
    "tolerated": "does not block",
    **{change: change for change in CHANGES},
    "flaky": "flaky",
    "soft": "soft miss",
}
FILTERS = {
    "fail": "failed",
    "infra": "could not run",
    "disagree": "targets disagree",
    **_TAGS,
    "moved": "worse figures",
    "pass": "passed",
    "skip": "skipped",
}
# A filter counts rows, where the figures above count each case on each target.
_ON_SEVERAL_TARGETS = {
    "all": "all rows",
    "fail": "failed on any target",
    "infra": "could not run on any",
    "pass": "passed on all",
}


class Line(NamedTuple):
    id: str
    tags: Markup
    question: Markup
    reason: Markup
    cells: Markup
    replay: Markup
    opened: bool


class CauseLine(NamedTuple):
    tone: str
    standing: str
    members: Markup
    reason: Markup


class Grid:
    def __init__(self, report: Report, named: Container[str], draw: Callable[[Replay], str]) -> None:
        self._report = report
        self._draw = draw
        self.targets = [target.name for target in report.manifest.plan.targets]
        self._rows = rows_of(report, named)
        self._listed = self._rows.listed
        self._rows_by_kind = _by_kind(self._listed)

        bare_bytes = self._bytes_of_bare_lines()
        self._words_bytes = _words_bytes_a_line(bare_bytes, len(self._listed))
        room = max(MOST_BYTES - bare_bytes - self._words_bytes * len(self._listed), _LEAST_ROOM)
        self._gallery = Gallery({} if report.manifest.plan.private else report.read_images(), room - _LEAST_ROOM)
        room -= self._gallery.room
        self._replays: dict[str, Markup] = {}
        room = self._add_replays(self._rows.troubled, MOST_TROUBLED_REPLAYS, room)
        self._add_replays(self._rows.others, MOST_OTHER_REPLAYS, min(room, _OTHER_REPLAYS_BYTES))

    @property
    def layout(self) -> str:
        """The grid's CSS classes. Targets get a column each while there is room for that."""
        if len(self.targets) == 1:
            classes = "one"
        elif len(self.targets) <= _MOST_COLUMNS and all(len(target) <= _LONGEST_HEADING for target in self.targets):
            classes = "columns"
        else:
            classes = "chips"
        if len(self._listed) > 3 * _LINES_A_GROUP:
            classes += " long"
        return classes

    @property
    def filters(self) -> list[tuple[str, str, str]]:
        """Each filter's mark, its label and how many rows it shows, out of how many if some are left out."""
        listed = count_marks(self._listed)
        listed["all"] = len(self._listed)
        totals = self._rows.counts.copy()
        totals["all"] = len(self._listed) + self._rows.unlisted
        if not (totals["blocks"] and totals["tolerated"]):  # then "Failed" shows the same rows
            del totals["blocks"], totals["tolerated"]

        labels = {"all": "all", **FILTERS}
        if self._report.has_several_targets:
            labels |= _ON_SEVERAL_TARGETS
        filters = []
        for mark, label in labels.items():
            if not totals[mark]:
                continue
            number = f"{listed[mark]:,}"
            if listed[mark] < totals[mark]:
                number += f" of {totals[mark]:,}"
            filters.append((mark, label.capitalize(), number))
        return filters

    @property
    def causes(self) -> list[CauseLine]:
        """Empty if no cause has two cases, since the rows then say as much."""
        causes = causes_of(self._report)
        if all(len(cause.cases) == 1 for cause in causes):
            return []
        return [_cause_line(self._report, cause, number) for number, cause in enumerate(causes[:MOST_CAUSES], 1)]

    @property
    def more_causes(self) -> str:
        rest = len(causes_of(self._report)) - MOST_CAUSES
        if rest <= 0:
            return ""
        return f"And {counted(rest, 'more cause')}, among the rows below."

    @property
    def left_out(self) -> Markup:
        parts = []
        if self._rows.unlisted:
            parts.append(f"{counted(self._rows.unlisted, 'case')} that passed or skipped")
        without_replay = sum(row.id not in self._replays and _has_run(row) for row in self._listed)
        if without_replay:
            parts.append(f"the conversations of {counted(without_replay, 'listed case')}")
        if not parts:
            return Markup()
        return prose(
            f"Left out to keep this page light: {', and '.join(parts)}. Every case that failed or could "
            "not run is listed. `results.json` has all cases, and `attempts.jsonl` all conversations."
        )

    def groups(self) -> Iterator[tuple[str, list[Line]]]:
        """Lines that bear the same marks stand together, so that a filter hides whole groups."""
        for (critical, marks, _), rows in self._rows_by_kind.items():
            tags = _tags(critical, marks)
            for start in range(0, len(rows), _LINES_A_GROUP):
                yield " ".join(marks), [self._line(row, tags) for row in rows[start : start + _LINES_A_GROUP]]

    def _bytes_of_bare_lines(self) -> int:
        """About what all lines take without their questions and reasons."""
        example = self._listed[0].cases[0]
        line_bytes = _LINE_MARKUP_BYTES + sum(size(self._cell(target, example)) for target in self.targets)
        total = size(escape("".join(row_name(row.id) for row in self._listed)))
        for (critical, marks, _), rows in self._rows_by_kind.items():
            total += (line_bytes + len(_tags(critical, marks))) * len(rows)
        return total

    def _add_replays(self, rows: Sequence[CaseRow], most: int, room: int) -> int:
        """Shares the room among the rows, and returns what is left of it."""
        candidates = (row for row in rows if _has_run(row))
        chosen = list(islice(candidates, most))
        for index, row in enumerate(chosen):
            share = max(room // (len(chosen) - index), _LEAST_REPLAY_BYTES)
            if share > room:
                break
            drawn = self._draw_to_fit(row, share)
            if size(drawn) <= room:
                self._replays[row.id] = Markup(drawn)
                room -= size(drawn)
        return room

    def _draw_to_fit(self, row: CaseRow, share: int) -> str:
        """The fullest replay that fits its share of bytes, or else the briefest."""
        other_attempts = max(len(self._report.evidence.attempts(case.key)) for case in row.cases) - 1
        for detail in _DETAILS:
            least_bytes = detail.characters + min(other_attempts, detail.other_attempts) * _LEAST_ATTEMPT_BYTES
            if least_bytes > share:
                continue  # not worth reading the records for
            drawn = self._draw(replay_of(self._report, row.cases, detail))
            if size(drawn) <= share:
                break
        return drawn

    def _line(self, row: CaseRow, tags: Markup) -> Line:
        by_target = {case.target: case for case in row.cases}
        cells = Markup("".join([self._cell(target, by_target.get(target)) for target in self.targets]))
        question = line(_question(self._report, row.cases[0]), self._words_bytes // 3)
        if eval_tags := line(" ".join(row.cases[0].eval.tags), self._words_bytes // 4):
            question += Markup(' <span class="tags">{}</span>').format(eval_tags)
        reason = _reasons(self._report, row, self._words_bytes - size(question))
        replay = self._replays.get(row.id, Markup())
        opened = self._starts_open(row, replay)
        return Line(row_name(row.id), tags, question, reason, cells, self._gallery.with_images(replay), opened)

    def _starts_open(self, row: CaseRow, replay: Markup) -> bool:
        """Only the first row does, if it blocks or could not run."""
        if row is not self._listed[0] or not ("blocks" in row.marks or "infra" in row.marks):
            return False
        unfolded, _, _ = replay.partition(_FOLDED)
        return len(unfolded) < _LONGEST_OPENED

    def _cell(self, target: str, case: CaseResult | None) -> str:
        if case is None:
            return "<span></span>"
        result = badge(case.disposition, quiet=case.excused)
        if len(self.targets) == 1:
            return result
        return f"<span><i>{line(target, 40)}</i> {result}</span>"


def _by_kind(rows: Sequence[CaseRow]) -> dict[tuple[bool, tuple[str, ...], int], list[CaseRow]]:
    """By whether they are critical, and by their marks. A number parts those that must keep their order."""
    by_kind: dict[tuple[bool, tuple[str, ...], int], list[CaseRow]] = {}
    stretches = groupby(rows, key=lambda row: (row.cases[0].eval.critical, row.marks))
    for number, ((critical, marks), stretch) in enumerate(stretches):
        keeps_order = "moved" in marks and "blocks" not in marks
        by_kind.setdefault((critical, marks, number if keeps_order else -1), []).extend(stretch)
    return by_kind


def _words_bytes_a_line(bare_bytes: int, lines: int) -> int:
    """Words may take more than the lines' usual room to stay readable, but never the conversations' least room."""
    usual = (_LINES_BYTES - bare_bytes) // lines
    wanted = min(max(usual, _FEWEST_WORDS_BYTES), _MOST_WORDS_BYTES)
    available = (MOST_BYTES - _LEAST_ROOM - bare_bytes) // lines
    return max(0, min(wanted, available))


def _has_run(row: CaseRow) -> bool:
    return any(case.planned for case in row.cases)


def _tags(critical: bool, marks: Sequence[str]) -> Markup:
    tags = ""
    if critical:
        tags += ' <em class="critical">critical</em>'
    for mark in marks:
        if mark in _TAGS:
            tags += f' <em class="{mark}">{_TAGS[mark]}</em>'
    return Markup(tags)


def _question(report: Report, case: CaseResult) -> str:
    """The case's description, or else its test's vars or line, its first message, or its eval's description."""
    if case.description:
        return case.description
    if case.planned:
        attempt = case.representative_attempt or case.planned[0]
        if attempt.question:
            return attempt.question
        if test := report.read(attempt.id).test:
            return test.variables or place_of(test) or ""
    return case.eval.description or ""


def _reasons(report: Report, row: CaseRow, room: int) -> Markup:
    """A line for each target on which the case did not pass or moved, as far as there is room."""
    cases = [case for case in row.cases if case.disposition != "passed" or case.key in report.moves]
    cases = cases[: max(1, room // _FEWEST_REASON_BYTES)]
    lines = []
    for case in cases:
        whose = _whose(report, case)
        share = room // len(cases) - size(whose)
        moves = line("; ".join(move.in_words for move in report.moves.get(case.key, ())), share // 2)
        reason = _reason(report, case, share - size(moves))
        if moves or reason:
            lines.append(whose + Markup(DOT).join(filter(None, (reason, moves))))
    return Markup("\n").join(lines)


def _whose(report: Report, case: CaseResult) -> Markup:
    if not report.has_several_targets:
        return Markup()
    return Markup("On {}: ").format(line(case.target, 40))


def _reason(report: Report, case: CaseResult, room: int) -> Markup:
    """Why the case did not pass, in about `room` bytes."""
    if case.disposition == "infrastructure_failure":
        return line(_outage(report, case), room)
    if case.disposition == "skipped":
        return line(report.skip_reason(case), room)
    if case.disposition == "passed":
        return Markup()
    misses = report.misses(case)
    if not misses:
        return Markup()
    if report.manifest.plan.private:
        return line(f"Failed: {', '.join(miss.label for miss in misses)}", room)
    if len(misses) == 1:
        return _expected_and_got(in_short(misses[0]), room)
    more = line(also_failed(misses[1:]), room // 3)
    return _expected_and_got(in_short(misses[0]), room - size(more)) + "; " + more


def _outage(report: Report, case: CaseResult) -> str:
    cause = cause_of(case).replace("`", "")
    detail = report.detail(case) or ""
    exception, _, message = detail.partition(": ")
    if cause.endswith(f" {exception.rpartition('.')[2]}"):  # which would be named twice
        detail = message
    return joined(": ", cause, detail)


def _expected_and_got(miss: Miss, room: int) -> Markup:
    if miss.expected:
        expected = line(f"Expected {miss.expected}", room // 2)
    else:
        expected = line(f"{miss.check} failed", room // 2)
    why = miss.reason or ""
    if miss.arguments:
        why = ", ".join(f"{path} is {now}, not {wanted}" for _, path, wanted, now in miss.arguments)
    reason = line(why, (room - size(expected)) // 2)
    got = line(miss.got, room - size(expected) - size(reason))
    if reason:
        return Markup("{}, got <q>{}</q> ({})").format(expected, got, reason)
    return Markup("{}, got <q>{}</q>").format(expected, got)


def _cause_line(report: Report, cause: Cause, number: int) -> CauseLine:
    case = cause.cases[0]
    members = link_within(case_anchor(case.id), code(report.label(case), 120))
    if len(cause.cases) > 1:
        all_cases = link_within(cause_anchor(number), counted(len(cause.cases), "case"))
        members = all_cases + prose(report.spread(cause)) + ", such as " + members

    reason = _whose(report, case) + _reason(report, case, _CAUSE_BYTES)
    if case.disposition == "infrastructure_failure":
        return CauseLine("infra", "COULD NOT RUN", members, reason)
    if case.blocks:
        return CauseLine("fail", "BLOCKS", members, reason)
    return CauseLine("skip", "DOES NOT BLOCK", members, reason)
