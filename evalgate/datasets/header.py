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
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def names(self) -> list[str]:
        visible = (cell.replace("\ufeff", "").replace("\u200b", "") for cell in self.cells)
        return [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in visible]

    def count_of(self, known: Collection[str]) -> int:
        return len({key for key in map(column_key, self.names) if key in known or key.startswith("__expected")})


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if "".join(line.cells).strip())


def header_index(sample: Sequence[Line], known: Collection[str]) -> int:
    """The first line that names a column in use, else the first that is too wide for a title."""
    widest = 1
    for index, line in enumerate(sample):
        # Below a header of unknown names, `question` may well be a cell.
        if line.count_of(known) > (line.width <= widest > 1 and line.number == sample[index - 1].number + 1):
            return index
        widest = max(widest, 0 if _is_remark(line) else line.width)
    return next((index for index, line in enumerate(sample) if 2 * line.width > widest and not _is_remark(line)), 0)


def _is_remark(line: Line) -> bool:
    """Such as `# exported today`, or `Author:` beside a name."""
    first = next(name for name in (*line.names, "#") if name)
    return first.startswith("# ") or first.endswith(":")


def rows_below_header(lines: Iterable[Line], known: Collection[str], problems: RowProblems) -> Iterator[Row]:
    """`known` holds the keys of the columns that may be expected."""
    lines = filled(lines)
    if not (sample := list(islice(lines, SAMPLE_LINES))):
        return
    header, *below = sample[header_index(sample, known) :]
    names = _checked_names(header, problems)
    unnamed = [index for index, name in enumerate(names) if not name and index]  # pandas leaves the first unnamed
    last = header
    for count, line in enumerate(chain(below, lines), 1):
        if count * len(names) > limits.SHEET_CELLS:
            raise problems.fatal(f"has more than the limit of {limits.SHEET_CELLS:,} cells. Delete unused columns.")
        cells = line.cells
        if header.width > 1 and cells[-1:] == header.cells[-1:] and line.names == names:  # of files that were joined
            continue
        if "".join(cells[len(names) :]).strip() or any(cells[index].strip() for index in unnamed if index < len(cells)):
            problems.warn(line.number, f"a cell with no name above it in row {header.number} is not read. Name it.")
        if any(cell[:1] == " " and cell[1:2].strip() for cell in cells):
            problems.warn(line.number, "a cell starts with a space, which is kept. Remove it, if it is not meant.")
        values = dict(zip(names, chain(cells, [""] * (len(names) - len(cells))), strict=False))
        values.pop("", None)
        if "".join(values.values()).strip():
            yield Row(values, line.number)
            last = line
    if _TOTAL.fullmatch(last.cells[0]) and last is not header:
        problems.warn(last.number, "this last row looks like a total, but is read as a case. If it is one, remove it.")


def _checked_names(header: Line, problems: RowProblems) -> list[str]:
    names = header.names
    if "\0" in "".join(names):
        raise problems.fatal("is not text in UTF-8, UTF-16 with a byte order mark or Windows-1252. Save it as UTF-8.")
    keys = Counter(column_key(name) for name in names if name)
    if same := [str(index) for index, name in enumerate(names, 1) if keys[column_key(name)] > 1]:
        advice = "Rename one or, if this is no header, add one"
        raise problems.fatal(f"columns {' and '.join(same[:10])} have the same name. {advice}.", header.number)
    return names
