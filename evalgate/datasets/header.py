"""Finds the header in a sheet of text cells, and makes rows of what stands below it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from evalgate.base import limits
from evalgate.config.columns import column_key
from evalgate.datasets.rows import Row, RowProblems

SAMPLE_LINES = 50
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt)\s*:?\s*", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells that are not blank."""
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def names(self) -> list[str]:
        """The cells, read as the names of columns."""
        return [_column_name(cell) for cell in self.cells]

    def count_known(self, known: Collection[str]) -> int:
        """How many of the `known` columns, and of promptfoo's `__expected` ones, the line names."""
        return len({key for key in map(column_key, self.names) if key in known or key.startswith("__expected")})


def _column_name(cell: str) -> str:
    visible = cell.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if _has_text(line.cells))


def _has_text(cells: Iterable[str]) -> bool:
    return bool("".join(cells).strip())


def header_index(sample: Sequence[Line], known: Collection[str]) -> int:
    """The first line that names a column in use, else the first that is too wide for a title."""
    widest = 1
    for index, line in enumerate(sample):
        # Below a header of unknown names, `question` may well be a cell, so one known name is not enough there.
        may_be_data = widest > 1 and line.width <= widest and line.number == sample[index - 1].number + 1
        names_needed = 2 if may_be_data else 1
        if line.count_known(known) >= names_needed:
            return index
        if not _is_remark(line):
            widest = max(widest, line.width)
    for index, line in enumerate(sample):
        if 2 * line.width > widest and not _is_remark(line):
            return index
    return 0


def _is_remark(line: Line) -> bool:
    """Whether the line is one such as `# exported today`, or `Author:` beside a name."""
    for name in line.names:
        if name:
            return name.startswith("# ") or name.endswith(":")
    return False


def rows_below_header(lines: Iterable[Line], known: Collection[str], problems: RowProblems) -> Iterator[Row]:
    """`known` holds the keys of the columns that may be expected."""
    lines = filled(lines)
    sample = list(islice(lines, SAMPLE_LINES))
    if not sample:
        return
    header, *below = sample[header_index(sample, known) :]
    names = _checked_names(header, problems)
    problems.header = header.number, names
    has_several_columns = header.width > 1
    unnamed = [index for index, name in enumerate(names) if not name and index]  # pandas leaves the first unnamed
    last_row = None
    for count, line in enumerate(chain(below, lines), 1):
        if count * len(names) > limits.SHEET_CELLS:
            raise problems.fatal(f"has more than the limit of {limits.SHEET_CELLS:,} cells", "Delete unused columns")
        cells = line.cells
        if has_several_columns and cells[-1] == header.cells[-1] and line.names == names:
            continue  # the header again, where files were joined
        if len(cells) < len(names):
            cells = cells + [""] * (len(names) - len(cells))

        unread = cells[len(names) :] + [cells[index] for index in unnamed]
        if _has_text(unread):
            problems.warn(line.number, f"a cell with no name above it in row {header.number} is not read", "Name it")
        if _has_leading_space(cells):
            advice = "Remove it, if it is not meant"
            problems.warn(line.number, "a cell starts with a space, which is kept", advice)

        values = dict(zip(names, cells, strict=False))
        values.pop("", None)
        if _has_text(values.values()):
            yield Row(values, line.number)
            last_row = line
    if last_row and _TOTAL.fullmatch(last_row.cells[0]):
        cause = "this last row looks like a total, but is read as a case"
        problems.warn(last_row.number, cause, "If it is one, remove it")


def _has_leading_space(cells: list[str]) -> bool:
    """Whether a cell starts with just one space. More are taken for indentation."""
    return any(cell[:1] == " " and cell[1:2].strip() for cell in cells)


def _checked_names(header: Line, problems: RowProblems) -> list[str]:
    names = header.names
    if "\0" in "".join(names):
        raise problems.fatal("is not text in UTF-8, UTF-16 with a byte order mark or Windows-1252", "Save it as UTF-8")
    counts = Counter(column_key(name) for name in names if name)
    repeated = [str(position) for position, name in enumerate(names, 1) if counts[column_key(name)] > 1]
    if repeated:
        cause = f"columns {' and '.join(repeated[:10])} have the same name"
        raise problems.fatal(cause, "Rename one or, if this is no header, add one", line=header.number)
    return names
