"""What every dataset format is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.errors import Problem, UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import Lineage
from evalgate.base.text import with_full_stop
from evalgate.checks.assertion import Assertion

MOST_MESSAGES = 20


@frozen(slots=True)
class Row:
    values: dict[str, Any]
    number: int  # as the user's editor counts it
    assertions: tuple[Assertion, ...] = ()  # those written in the row, which are data and so never rendered


@frozen
class Dataset:
    rows: Sequence[Row]
    lineage: Lineage
    warnings: Sequence[str] = ()
    other_format: Problem | None = None  # it is another tool's export of traces, which may be why its rows do not fit
    has_pictures: bool = False  # they lie over a sheet's cells, and are in no row
    error_cells: Mapping[str, Sequence[int]] = field(default_factory=dict)  # rows by column; they are read as empty


@frozen
class FilePart:
    """An image or a file in a message, as the row has it."""

    source: str  # a path, a URL, or bytes in base64
    name: str | None = None
    is_image: bool = False
    is_base64: bool = False  # even if it is no data URL
    detail: str | None = None


@frozen
class Prompt:
    """What a cell asks the agent."""

    messages: tuple[str, ...]  # the user's, one a turn
    system: str | None = None
    left_out: tuple[Problem, ...] = ()  # what the cell holds that is not sent
    files: Mapping[int, Sequence[FilePart]] = field(default_factory=dict)  # by the index of their message


_RowsByProblem = dict[tuple[str, str | None], list[int]]  # from a cause and its advice to the rows' numbers


@dataclass
class RowProblems:
    """What is wrong with one source's rows, each thing said once. No message quotes a cell: it may be private."""

    source: str
    remarks: list[str] = field(default_factory=list)  # warnings about the whole source, as they are shown
    other_format: Problem | None = None
    has_pictures: bool = False
    error_cells: list[tuple[int, int]] = field(default_factory=list)  # the number of each one's row and column
    header: tuple[int, Sequence[str]] = (0, ())  # its row's number, and the names in it
    _mistakes: _RowsByProblem = field(default_factory=dict)
    _doubts: _RowsByProblem = field(default_factory=dict)

    def refuse(self, number: int, cause: str, advice: str | None = None) -> None:
        self._mistakes.setdefault((cause, advice), []).append(number)

    def warn(self, number: int, cause: str, advice: str | None = None) -> None:
        self._doubts.setdefault((cause, advice), []).append(number)

    def fatal(self, cause: str, advice: str | None = None, *, line: int | None = None) -> UsageError:
        """The error for a mistake that nothing can be read past. It names the rows refused so far, too."""
        where = f"{self.source}:{line}" if line else self.source
        return UsageError.of([*self._problems(self._mistakes), Problem(cause, advice, where)])

    def error_cells_by_column(self, last_row: float) -> dict[str, list[int]]:
        header_row, names = self.header
        rows: dict[str, list[int]] = {}
        for number, column in self.error_cells:
            if header_row < number <= last_row and column <= len(names):
                rows.setdefault(names[column - 1], []).append(number)
        return rows

    def conclude(self) -> list[str]:
        """The warnings, as they are shown. Raises UsageError if a row was refused."""
        if self._mistakes:
            raise UsageError.of(self._problems(self._mistakes))
        warnings = [with_full_stop(str(problem)) for problem in self._problems(self._doubts)]
        return self.remarks[:MOST_MESSAGES] + warnings

    def _problems(self, rows_by_problem: _RowsByProblem) -> list[Problem]:
        problems = []
        for (cause, advice), numbers in list(rows_by_problem.items())[:MOST_MESSAGES]:
            rows = listed_rows(list(dict.fromkeys(numbers)))
            problems.append(Problem(cause, advice, where=f"{self.source}, {rows}"))
        if len(rows_by_problem) > MOST_MESSAGES:
            problems.append(Problem(f"and {len(rows_by_problem) - MOST_MESSAGES:,} more", where=self.source))
        return problems


def listed_rows(numbers: Sequence[int]) -> str:
    """Such as "row 2" or "rows 2, 3, 5, 8, 9 and 4 more"."""
    noun = "rows" if len(numbers) > 1 else "row"
    text = f"{noun} {', '.join(map(str, numbers[:5]))}"
    if len(numbers) > 5:
        return f"{text} and {len(numbers) - 5:,} more"
    return text
