"""The case × target grid, and what of a large run it has room for.

Every case that failed or could not run has a line. The room that is left goes to conversations, failures first.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from typing import NamedTuple

from markupsafe import Markup, escape

from evalgate.gate.decision import CaseResult
from evalgate.report.html.markup import WORDS, badge, line, prose, size
from evalgate.report.html.replay import Detail, Replay, replay_of
from evalgate.report.report import Report, cause_of
from evalgate.values import clip, counted

MOST_BYTES = 8_500_000  # the rest of 10 MB is for the other sections
MOST_TROUBLE_REPLAYS = 1500
MOST_OTHER_LINES = 2000
MOST_OTHER_REPLAYS = 200
_LINES_BYTES = 5_500_000
_OTHER_REPLAYS_BYTES = 1_500_000
_LEAST_REPLAY_BYTES = 8000
_DETAILS = (Detail(100_000, 200), Detail(10_000, 200), Detail(2000, 50), Detail(500, 10), Detail(300, 0))
_GROUP = 100  # the browser lays out only the groups of lines that are in sight
_FILTERS = {
    "fail": "Failed",
    "infra": "Could not run",
    "regressed": "Regressed",
    "undecided": "Undecided",
    "improved": "Improved",
    "new": "New",
    "flaky": "Flaky",
    "soft": "Soft misses",
    "pass": "Passed",
    "skip": "Skipped",
}
_TONES = {disposition: word.lower() for disposition, word in WORDS.items()}
_TROUBLE = frozenset(["fail", "infra", "regressed", "undecided"])

Row = list[CaseResult]  # one case on each of its targets, the weightiest first


class Line(NamedTuple):
    id: str
    tags: Markup
    why: Markup
    cells: Markup
    replay: Markup | None
    opened: bool


class Grid:
    def __init__(self, report: Report, draw: Callable[[list[Replay]], str]) -> None:
        self._report = report
        self._draw = draw
        self._marks = {case.key: _marks(case) for case in report.decision.cases}
        self._room = MOST_BYTES
        self._replays: dict[str, Markup] = {}
        self.targets = [target.name for target in report.manifest.targets]

        trouble, others = self._sorted_rows()
        self._planned = len(trouble) + len(others)
        sample = list(islice(self._in_turns(others), MOST_OTHER_LINES))
        sampled = {row[0].id for row in sample}
        self._rows = trouble + [row for row in others if row[0].id in sampled]
        self._why_bytes = self._reserve_lines()
        self._add_replays(islice(self._in_turns(trouble), MOST_TROUBLE_REPLAYS))
        self._room = min(self._room, _OTHER_REPLAYS_BYTES)
        self._add_replays(sample[:MOST_OTHER_REPLAYS])

    @property
    def layout(self) -> str:
        """Targets get a column each while there is room for that."""
        targets = "one" if len(self.targets) == 1 else "columns" if len(self.targets) <= 6 else "chips"
        return targets + " long" * (len(self._rows) > 3 * _GROUP)

    @property
    def filters(self) -> list[tuple[str, str, str]]:
        counts = Counter(chain.from_iterable(self._marks.values()))
        found = [(mark, label, f"{counts[mark]:,}") for mark, label in _FILTERS.items() if counts[mark]]
        return [("all", "All", f"{len(self._marks):,}"), *found]

    @property
    def left_out(self) -> Markup:
        unlisted = self._planned - len(self._rows)
        unplayed = sum(row[0].id not in self._replays and self._ran(row) for row in self._rows)
        parts = [
            f"{counted(unlisted, 'case')} that passed or skipped" * bool(unlisted),
            f"the conversations of {counted(unplayed, 'listed case')}" * bool(unplayed),
        ]
        if not any(parts):
            return Markup()
        return prose(
            f"Left out to keep this page light: {', and '.join(filter(None, parts))}. Every case that failed or could "
            "not run is listed. `results.json` has all cases, and `attempts.jsonl` all conversations."
        )

    def groups(self) -> Iterator[tuple[str, list[Line]]]:
        """Runs of lines that bear the same marks, so that a filter hides whole groups."""
        for marks, rows in groupby(self._rows, self._row_marks):
            while group := list(islice(rows, _GROUP)):
                yield " ".join(marks), [self._line(row, marks) for row in group]

    def _row_marks(self, row: Row) -> tuple[str, ...]:
        if len(row) == 1:
            return self._marks[row[0].key]
        return tuple(dict.fromkeys(mark for case in row for mark in self._marks[case.key]))

    def _sorted_rows(self) -> tuple[list[Row], list[Row]]:
        report, marks = self._report, self._marks
        trouble = [*report.failures(), *chain.from_iterable(report.outages().values())]
        rest = [case for case in report.decision.cases if case.disposition in ("passed", "skipped")]
        # Of the rest, plain passes come last.
        rest.sort(key=lambda case: marks[case.key] == ("pass",))
        rows: dict[str, Row] = {}
        for case in chain(trouble, rest):
            rows.setdefault(case.id, []).append(case)
        troubled = {key[0] for key, found in marks.items() if not _TROUBLE.isdisjoint(found)}
        return [row for id, row in rows.items() if id in troubled], [
            row for id, row in rows.items() if id not in troubled
        ]

    def _in_turns(self, rows: Sequence[Row]) -> Iterator[Row]:
        """One of each eval and kind of result in turn, so that a large eval does not crowd out the others."""
        kinds: dict[object, list[Row]] = {}
        for row in rows:
            kinds.setdefault((row[0].eval.id, self._marks[row[0].key]), []).append(row)
        return filter(None, chain.from_iterable(zip_longest(*kinds.values())))

    def _reserve_lines(self) -> int:
        """Takes the lines' bytes from the room, and returns those that each may spend on saying why."""
        cells = sum(size(self._cell(target, "INFRA")) for target in self.targets)
        bare = sum(size(escape(_name(row))) + 70 + cells + len(self._tags(row)) for row in self._rows)
        why = max(0, min(400, (_LINES_BYTES - bare) // max(1, len(self._rows))))
        self._room = max(self._room - bare - why * len(self._rows), _OTHER_REPLAYS_BYTES // 2)
        return why

    def _ran(self, row: Row) -> bool:
        return any(case.planned for case in row)

    def _add_replays(self, candidates: Iterable[Row]) -> None:
        rows = [row for row in candidates if self._ran(row)]
        for index, row in enumerate(rows):
            share = max(self._room // (len(rows) - index), _LEAST_REPLAY_BYTES)
            if share > self._room:
                return
            drawn = self._fitted(row, share)
            if size(drawn) <= self._room:
                self._replays[row[0].id] = Markup(drawn)
                self._room -= size(drawn)

    def _fitted(self, row: Row, share: int) -> str:
        """The fullest replay that fits its share, or else the briefest."""
        for detail in (each for each in _DETAILS if each.characters < share):
            drawn = self._draw([replay_of(self._report, case, detail) for case in row])
            if size(drawn) <= share:
                break
        return drawn

    def _tags(self, row: Row) -> Markup:
        marks = [mark for mark in self._row_marks(row) if mark not in _TONES.values()]
        return Markup("".join(f' <em class="{tag}">{tag}</em>' for tag in ["critical"] * row[0].eval.critical + marks))

    def _line(self, row: Row, marks: Sequence[str]) -> Line:
        words = {case.target: WORDS[case.disposition] for case in row}
        cells = Markup("".join(self._cell(target, words.get(target)) for target in self.targets))
        opened = row is self._rows[0] and not _TROUBLE.isdisjoint(marks)
        return Line(_name(row), self._tags(row), self._why(row[0]), cells, self._replays.get(row[0].id), opened)

    def _cell(self, target: str, word: str | None) -> str:
        shown = badge(word) if word else ""
        if len(self.targets) == 1:
            return shown
        return f"<span><i>{line(target, 40)}</i> {shown}</span>" if word else "<span></span>"

    def _why(self, case: CaseResult) -> Markup:
        report, room = self._report, self._why_bytes
        if case.disposition == "infrastructure_failure":
            return line(cause_of(case).replace("`", ""), room)
        if case.disposition == "behavior_failure" and (misses := report.misses(case)):
            miss = misses[0]
            if report.manifest.private:
                return line(f"{miss.check} failed", room)
            expected = line(f"Expected {miss.expected}" if miss.expected else f"{miss.check} failed", room // 2)
            return expected + line(f", got {miss.got[:room]}", room - size(expected))
        if case.id in self._replays and case.telling:
            attempt = report.read(case.telling.id)
            return line(attempt.skip_reason or (attempt.turns[0].message if attempt.turns else ""), room // 2)
        return Markup()


def _name(row: Row) -> str:
    return clip(row[0].id, 200)


def _marks(case: CaseResult) -> tuple[str, ...]:
    """The filters under which a case shows."""
    marks: tuple[str, ...] = (_TONES[case.disposition],)
    if case.change and case.change != "unchanged":
        marks += (case.change,)
    if case.flaky:
        marks += ("flaky",)
    if case.disposition == "passed" and any(entry.soft_misses for entry in case.planned):
        marks += ("soft",)
    return marks
