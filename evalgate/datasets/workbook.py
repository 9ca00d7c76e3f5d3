"""One sheet of an .xlsx workbook, with each cell as it is displayed."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import openpyxl
from openpyxl.packaging.relationship import get_dependents
from openpyxl.utils import get_column_letter, range_boundaries

from evalgate.base import limits
from evalgate.base.errors import UsageError, suggest
from evalgate.datasets.cell_formats import displayed
from evalgate.datasets.header import SAMPLE_LINES, Line
from evalgate.datasets.rows import RowProblems

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_LAST_ROW = 1_048_576
# Reading a sheet as a stream, openpyxl shows neither of these.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3}[0-9]{1,7}:[A-Z]{1,3}[0-9]{1,7})"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")


def sheet_lines(data: bytes, name: str | None, known: Collection[str], problems: RowProblems) -> Iterator[Line]:
    if data.startswith(_OLD_OR_LOCKED):
        raise problems.fatal("is an old .xls workbook, or has a password", "Save it as .xlsx without one, or as CSV")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:  # which unpacks no more than an entry declares
            if sum(entry.file_size for entry in archive.infolist()) > limits.DATASET_BYTES:
                cause = f"unpacks to more than the limit of {limits.DATASET_BYTES // limits.MIB} MiB"
                raise problems.fatal(cause, "Save the sheet as CSV")
        with warnings.catch_warnings(action="ignore"):  # of the parts that openpyxl would lose on saving
            sheet = _Sheet(data, name, problems)
            lines = list(sheet.lines())
            if name is None and not any(line.count_known(known) for line in lines[:SAMPLE_LINES]):
                sheet.refuse_if_another_has(known)
    except UsageError:
        raise
    except Exception as error:  # a broken workbook raises whatever its zip, XML and number parsers raise
        cause = f"is not an .xlsx workbook, or is damaged ({type(error).__name__})"
        raise problems.fatal(cause, "Save it again as .xlsx, or as CSV") from None
    return iter(lines)


class _Sheet:
    def __init__(self, data: bytes, name: str | None, problems: RowProblems) -> None:
        self._problems = problems
        self._values = self._open(data, name, results=True)
        with self._values._get_source() as source:
            xml = source.read()
        problems.has_pictures = _has_pictures(self._values.parent._archive, self._values._worksheet_path)
        self._formula_rows: Iterable[Any] = ()
        if _FORMULA.search(xml):
            self._formula_rows = self._open(data, name, results=False).rows
        self._merged_down: dict[tuple[int, int], int] = {}  # from a first cell to the last row that it covers
        for cells in _MERGED.findall(xml):
            column, top, _, bottom = range_boundaries(cells.decode())
            self._merged_down[top or 0, column or 0] = bottom or 0
        self._reaching: dict[int, tuple[int, str]] = {}  # by column: the last row and the text of a merged cell

    def _open(self, data: bytes, name: str | None, *, results: bool) -> Any:
        """The sheet of this name, or else the first visible one. With `results`, a formula is its stored result."""
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
        for sheet in book.worksheets:
            if _is_wanted(sheet, name):
                sheet.reset_dimensions()  # some programs state too few rows
                return sheet
        cause = f"has no sheet `{name}`" if name else "has no visible sheet"
        raise self._problems.fatal(cause, suggest(name or "", [sheet.title for sheet in book.worksheets]))

    def lines(self) -> Iterator[Line]:
        formula_rows = iter(self._formula_rows)
        cells_read = 0
        for number, row in enumerate(self._values.rows, 1):
            cells_read += len(row)
            if cells_read > limits.SHEET_CELLS or number > _LAST_ROW:
                cause = f"the sheet spans more than the limit of {limits.SHEET_CELLS:,} cells or {_LAST_ROW:,} rows"
                raise self._problems.fatal(cause, "Delete its unused rows and columns")
            self._refuse_missing_results(row, next(formula_rows, ()), number)
            cells = [self._text(cell, number, column) for column, cell in enumerate(row, 1)]
            if any(cells):
                yield Line(number, self._with_merged(cells, number))

    def _refuse_missing_results(self, row: Iterable[Any], formula_row: Iterable[Any], number: int) -> None:
        for column, (cell, written) in enumerate(zip(row, formula_row, strict=False), 1):
            if written.data_type == "f" and cell.value is None and cell.data_type != "str":
                cause = f"{_column_label(column)} has a formula with no stored result"
                self._problems.refuse(number, cause, "Open the workbook in a spreadsheet program and save it")

    def refuse_if_another_has(self, known: Collection[str]) -> None:
        """Raises UsageError if another sheet names a known column, as when the first sheet is a cover."""
        for other in self._values.parent.worksheets:
            for row in other.iter_rows(max_row=SAMPLE_LINES, values_only=True):
                line = Line(0, [str(value) for value in row if value])
                if line.count_known(known):
                    first = self._values.title
                    cause = f"its first sheet, `{first}`, has none of the eval's columns, but `{other.title}` has"
                    raise self._problems.fatal(cause, f'Write `dataset: {{path: ..., sheet: "{other.title}"}}`')

    def _text(self, cell: Any, number: int, column: int) -> str:
        if cell.value is None:
            return ""
        if cell.data_type == "e":
            cause = f"{_column_label(column)} shows an error such as #N/A, read as empty"
            self._problems.warn(number, cause, "Correct it")
            self._problems.error_cells.append((number, column))
            return ""
        text, doubt = displayed(cell.value, cell.number_format or "General")
        if doubt:
            self._problems.warn(number, f"{_column_label(column)} {doubt}", "To have it otherwise, store it as text")
        return text

    def _with_merged(self, cells: list[str], number: int) -> list[str]:
        """A cell that is merged downwards stands in each of its rows."""
        if not self._merged_down:
            return cells
        for column, (last_row, text) in list(self._reaching.items()):
            if last_row < number:
                del self._reaching[column]
                continue
            cells += [""] * (column - len(cells))
            cells[column - 1] = text
        for column, text in enumerate(cells, 1):
            if bottom := self._merged_down.get((number, column)):
                self._reaching[column] = bottom, text
        return cells


def _has_pictures(archive: zipfile.ZipFile, sheet_path: str) -> bool:
    """A drawing may also be a chart."""
    return any(_related(archive, drawing, "image") for drawing in _related(archive, sheet_path, "drawing"))


def _related(archive: zipfile.ZipFile, path: str, kind: str) -> list[str]:
    """The parts of this kind that a part of the workbook refers to."""
    folder, _, name = path.rpartition("/")
    relations = f"{folder}/_rels/{name}.rels"
    if relations not in archive.namelist():
        return []
    return [part.target for part in get_dependents(archive, relations) if part.Type.endswith(f"/{kind}")]


def _is_wanted(sheet: Any, name: str | None) -> bool:
    if name:
        return bool(sheet.title.strip().casefold() == name.strip().casefold())
    return bool(sheet.sheet_state == "visible")


def _column_label(column: int) -> str:
    return f"column {get_column_letter(column)}"
