"""What every dataset format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.records import Lineage
from evalgate.checks.assertion import Assertion

MOST_MESSAGES = 20


@dataclass(frozen=True, slots=True)
class Row:
    values: dict[str, Any]
    number: int  # as the user's editor counts it
    assertions: tuple[Assertion, ...] = ()  # the row's own; data, so never rendered


@dataclass(frozen=True)
class Dataset:
    rows: Sequence[Row]
    lineage: Lineage
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Prompt:
    """What a cell asks the agent."""

    messages: tuple[str, ...]  # the user's, one a turn
    system: str | None = None
    left_out: tuple[str, ...] = ()  # what the cell holds that is not sent, in our own words


@dataclass
class RowProblems:
    """What is wrong with one source's rows, each thing said once. No message quotes a cell: it may be private."""

    source: str
    remarks: list[str] = field(default_factory=list)  # warnings that are worded already
    _mistakes: dict[str, list[int]] = field(default_factory=dict)
    _doubts: dict[str, list[int]] = field(default_factory=dict)

    def refuse(self, number: int, message: str) -> None:
        self._mistakes.setdefault(message, []).append(number)

    def warn(self, number: int, message: str) -> None:
        self._doubts.setdefault(message, []).append(number)

    def fatal(self, message: str, line: int | None = None) -> UsageError:
        """For a mistake that nothing can be read past."""
        return UsageError(*self._worded(self._mistakes), f"{self.source}{f':{line}' if line else ''}: {message}")

    def conclude(self) -> list[str]:
        """The warnings. Raises UsageError if a row was refused."""
        if self._mistakes:
            raise UsageError(*self._worded(self._mistakes))
        return [*self.remarks[:MOST_MESSAGES], *self._worded(self._doubts)]

    def _worded(self, found: dict[str, list[int]]) -> Iterator[str]:
        for message, numbers in list(found.items())[:MOST_MESSAGES]:
            yield f"{self.source}, {listed_rows(list(dict.fromkeys(numbers)))}: {message}"
        if len(found) > MOST_MESSAGES:
            yield f"{self.source}: and {len(found) - MOST_MESSAGES:,} more."


def listed_rows(numbers: Sequence[int]) -> str:
    """Such as "row 2" or "rows 2, 3, 5, 8, 9 and 4 more"."""
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"row{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers[:5]))}{more}"
