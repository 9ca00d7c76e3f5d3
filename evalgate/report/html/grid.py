"""The case × target grid within its size. Each row has a line; the room that is left goes to conversations."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import NamedTuple

from markupsafe import Markup, escape

from evalgate.base.text import counted
from evalgate.gate.decision import CaseResult
from evalgate.report.html.markup import badge, line, prose, size
from evalgate.report.html.replay import Detail, Replay, replay_of
from evalgate.report.html.rows import CHANGES, MOST_CAUSES, CaseRow, causes_of, fairly, rows_of
from evalgate.report.html.summaries import cause_lines, question_of, why
from evalgate.report.links import row_name
from evalgate.report.report import Report

MOST_BYTES = 8_500_000  # the rest of 10 MB is for the other sections
MOST_TROUBLED_REPLAYS = 1500
MOST_OTHER_REPLAYS = 200
_LINES_BYTES = 6_000_000
_LINE_MARKUP_BYTES = 90
_FEWEST_WORDS_BYTES, _LONGEST_WORDS_BYTES = 140, 480  # of a line's question and its reason
_OTHER_REPLAYS_BYTES = 1_500_000
_LEAST_ROOM = 750_000  # for all conversations
_LEAST_REPLAY_BYTES = 8000
_LEAST_TRY_BYTES = 800
_DETAILS = tuple(starmap(Detail, [(100_000, 200), (10_000, 200), (2000, 50), (2000, 2), (2000, 0), (300, 0)]))
_LONGEST_OPENED = 20_000  # a longer replay would push the other failures out of sight
_FOLDED = '<details class="others">'
_MOST_COLUMNS, _LONGEST_HEADING = 5, 16
_GROUP = 100  # the browser lays out only the groups of lines that are in sight
_TAGS = {"blocks": "blocks", "tolerated": "does not block"}
_TAGS |= {mark: mark for mark in (*CHANGES, "flaky")} | {"soft": "soft miss"}
FILTERS = {"fail": "failed", "infra": "could not run", "disagree": "targets disagree", **_TAGS}
FILTERS |= {"pass": "passed", "skip": "skipped"}


class Line(NamedTuple):
    id: str
    tags: Markup
    question: Markup
    why: Markup
    cells: Markup
    replay: Markup
    opened: bool


class Grid:
    def __init__(self, report: Report, named: Container[str], draw: Callable[[Replay], str]) -> None:
        self._report = report
        self._draw = draw
        self.targets = [target.name for target in report.manifest.targets]
        self._rows = rows_of(report, named)
        self._listed = self._rows.troubled + self._rows.others
        self._kinds: dict[tuple[bool, tuple[str, ...]], list[CaseRow]] = {}
        for row in self._listed:
            self._kinds.setdefault((row.cases[0].eval.critical, row.marks), []).append(row)

        bare = self._bytes_of_bare_lines()
        usual, most = ((limit - bare) // len(self._listed) for limit in (_LINES_BYTES, MOST_BYTES - _LEAST_ROOM))
        self._words_bytes = max(0, min(_LONGEST_WORDS_BYTES, max(usual, _FEWEST_WORDS_BYTES), most))
        room = max(MOST_BYTES - bare - self._words_bytes * len(self._listed), _LEAST_ROOM)
        self._replays: dict[str, Markup] = {}
        room = self._add_replays(self._rows.troubled, MOST_TROUBLED_REPLAYS, room)
        self._add_replays(self._rows.others, MOST_OTHER_REPLAYS, min(room, _OTHER_REPLAYS_BYTES))

    @property
    def layout(self) -> str:
        """Targets get a column each while there is room for that."""
        fit = len(self.targets) <= _MOST_COLUMNS and max(map(len, self.targets), default=0) <= _LONGEST_HEADING
        targets = "one" if len(self.targets) == 1 else "columns" if fit else "chips"
        return targets + (" long" if len(self._listed) > 3 * _GROUP else "")

    @property
    def filters(self) -> list[tuple[str, str, str]]:
        """Each with the number of rows that it shows, and of how many if some are left out."""
        listed = Counter(chain.from_iterable(row.marks for row in self._listed)) + Counter(all=len(self._listed))
        counts = self._rows.counts + Counter(all=len(self._listed) + self._rows.unlisted)
        if not (counts["blocks"] and counts["tolerated"]):  # then "Failed" shows the same rows
            del counts["blocks"], counts["tolerated"]

        def number(mark: str) -> str:
            return f"{listed[mark]:,}" + (f" of {counts[mark]:,}" if listed[mark] < counts[mark] else "")

        labels = {"all": "all rows" if self.targets[1:] else "all"} | FILTERS
        return [(mark, label.capitalize(), number(mark)) for mark, label in labels.items() if counts[mark]]

    @property
    def causes(self) -> list[tuple[str, str, Markup, Markup]]:
        return list(cause_lines(self._report))

    @property
    def more_causes(self) -> str:
        rest = len(causes_of(self._report)) - MOST_CAUSES
        return f"And {counted(rest, 'more cause')}, among the rows below." if rest > 0 else ""

    @property
    def left_out(self) -> Markup:
        unplayed = sum(row.id not in self._replays and _ran(row) for row in self._listed)
        parts = [
            f"{counted(self._rows.unlisted, 'case')} that passed or skipped" if self._rows.unlisted else "",
            f"the conversations of {counted(unplayed, 'listed case')}" if unplayed else "",
        ]
        if not any(parts):
            return Markup()
        return prose(
            f"Left out to keep this page light: {', and '.join(filter(None, parts))}. Every case that failed or could "
            "not run is listed. `results.json` has all cases, and `attempts.jsonl` all conversations."
        )

    def groups(self) -> Iterator[tuple[str, list[Line]]]:
        """Lines that bear the same marks stand together, so that a filter hides whole groups."""
        for (critical, marks), rows in self._kinds.items():
            tags = _tags(critical, marks)
            for start in range(0, len(rows), _GROUP):
                yield " ".join(marks), [self._line(row, tags) for row in rows[start : start + _GROUP]]

    def _bytes_of_bare_lines(self) -> int:
        case = self._listed[0].cases[0]
        each = _LINE_MARKUP_BYTES + sum(size(self._cell(target, case)) for target in self.targets)
        names = size(escape("".join(row_name(row.id) for row in self._listed)))
        return names + sum((each + len(_tags(*kind))) * len(rows) for kind, rows in self._kinds.items())

    def _add_replays(self, rows: Sequence[CaseRow], most: int, room: int) -> int:
        """Shares the room among the rows, and returns what is left of it."""
        chosen = list(islice(filter(_ran, fairly(rows)), most))
        for index, row in enumerate(chosen):
            share = max(room // (len(chosen) - index), _LEAST_REPLAY_BYTES)
            if share > room:
                break
            drawn = self._fitted(row, share)
            if size(drawn) <= room:
                self._replays[row.id] = Markup(drawn)
                room -= size(drawn)
        return room

    def _fitted(self, row: CaseRow, share: int) -> str:
        """The fullest replay that fits its share, or else the briefest."""
        others = max(len(self._report.evidence.tries(case.key)) for case in row.cases) - 1
        for detail in _DETAILS:
            if detail.characters + min(others, detail.other_tries) * _LEAST_TRY_BYTES > share:
                continue  # not worth reading the records for
            drawn = self._draw(replay_of(self._report, row.cases, detail))
            if size(drawn) <= share:
                break
        return drawn

    def _line(self, row: CaseRow, tags: Markup) -> Line:
        cases = {case.target: case for case in row.cases}
        cells = Markup("".join([self._cell(target, cases.get(target)) for target in self.targets]))
        replay = self._replays.get(row.id, Markup())
        first_failure = row is self._listed[0] and bool(self._rows.troubled) and "tolerated" not in row.marks
        question = question_of(self._report, row.cases[0], self._words_bytes // 3)
        reason = why(self._report, row.cases[0], self._words_bytes - size(question))
        opened = first_failure and len(replay.partition(_FOLDED)[0]) < _LONGEST_OPENED
        return Line(row_name(row.id), tags, question, reason, cells, replay, opened)

    def _cell(self, target: str, case: CaseResult | None) -> str:
        if case is None:
            return "<span></span>"
        shown = badge(case.disposition, quiet=case.disposition == "behavior_failure" and not self._report.blocks(case))
        return shown if len(self.targets) == 1 else f"<span><i>{line(target, 40)}</i> {shown}</span>"


def _ran(row: CaseRow) -> bool:
    return any(case.planned for case in row.cases)


def _tags(critical: bool, marks: Sequence[str]) -> Markup:
    tags = ({"critical": "critical"} if critical else {}) | {mark: _TAGS[mark] for mark in marks if mark in _TAGS}
    return Markup("".join(f' <em class="{mark}">{word}</em>' for mark, word in tags.items()))
