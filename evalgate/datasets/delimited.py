"""CSV and TSV, as spreadsheets in any locale save them and as people type them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from evalgate.base import limits
from evalgate.datasets.header import SAMPLE_LINES, Line, filled, header_index, rows_below_header
from evalgate.datasets.rows import Row, RowProblems

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_ONE_COLUMN = "\x1f"  # a delimiter that splits nothing
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[,;\t]*$', re.IGNORECASE | re.MULTILINE)  # Excel's own convention
_SAMPLE_CHARACTERS = 500_000
_THOUSANDS_OR_DECIMALS = re.compile(r"\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")


def delimited_rows(text: str, known: Collection[str], problems: RowProblems, *, tabs: bool) -> Iterator[Row]:
    csv.field_size_limit(limits.DATASET_BYTES)
    text = text.removesuffix("\x1a")  # the end of a file that `copy` joined
    candidates = ["\t", *_DELIMITERS] if tabs else list(_DELIMITERS)
    if declared := _DECLARED.match(text):
        text, candidates = text[declared.end() :], [declared[1]]
    tables = {delimiter: _sample(text, delimiter, known) for delimiter in candidates}
    delimiter = max(candidates, key=lambda each: _fit(tables[each], known))
    if not (table := tables[delimiter]):
        return
    if len(table[0].cells) == 1:  # Excel quotes only its own delimiter, and a lone column does not show which it is
        delimiter = _ONE_COLUMN
    for row in rows_below_header(_lines(text, delimiter, table, problems), known, problems):
        if delimiter == ";":
            _warn_of_numbers(row, problems)
        yield row


def _sample(text: str, delimiter: str, known: Collection[str]) -> list[Line]:
    """The header and the first lines below it, as this delimiter would split them."""
    end = text.find("\n", len(text) - len(text.lstrip()) + _SAMPLE_CHARACTERS)
    reader = csv.reader(io.StringIO(text if end < 0 else text[:end]), delimiter=delimiter, skipinitialspace=True)
    sample = list(islice(filled(_numbered(reader)), SAMPLE_LINES))
    return sample[header_index(sample, known) :]


def _numbered(reader: "Reader") -> Iterator[Line]:
    number = 1
    for cells in reader:
        if cells:
            yield Line(number, cells)
        number = reader.line_num + 1


def _fit(table: Sequence[Line], known: Collection[str]) -> tuple[float, ...]:
    if not table:
        return ()
    header = table[0]
    even = sum(len(line.cells) == len(header.cells) for line in table) / len(table)
    return header.count_of(known), len(header.cells) > 1, even, -header.number, header.width


def _lines(text: str, delimiter: str, table: Sequence[Line], problems: RowProblems) -> Iterator[Line]:
    header = table[0]
    *above, rest = text.split("\n", header.number - 1)
    first = rest.partition("\n")[0]
    # Spaces in a cell are data, unless the header shows that they were typed for the eye.
    spaced = first.count(f"{delimiter} ") >= max(1, header.width - 1)
    padded = f" {delimiter}" in first and spaced
    from_header = io.StringIO("\n" * len(above) + rest)
    reader = csv.reader(from_header, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    # Some programs end each row, but not the header, with a delimiter.
    most = max(len(header.cells), min(len(line.cells) for line in table[1:]) if len(table) > 2 else 0)
    number = header.number
    try:
        for line in _numbered(reader):
            number = reader.line_num + 1
            if line.width and (len(line.cells) > most or "".join(line.cells[len(header.cells) :]).strip()):
                name = _DELIMITERS.get(delimiter, "delimiter")
                cause = f"there are more cells than the {len(header.cells)} that row {header.number} names"
                problems.refuse(line.number, f"{cause}. Put double quotes around a cell that holds a {name}.")
                continue
            yield Line(line.number, [cell.strip(" ") for cell in line.cells]) if padded else line
    except csv.Error:
        advice = 'Put quotes around the whole cell, and write each quote inside it twice: "She said ""hi"""'
        cause = "a cell starts with a double quote, but does not end with one"
        raise problems.fatal(f"{cause}. {advice}.", number) from None


def _warn_of_numbers(row: Row, problems: RowProblems) -> None:
    for column, cell in row.values.items():
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
            found = f"column `{column}` has a number like 1,200 or 1.200"
            rule = "The `number` check takes a comma for thousands and a point for decimals"
            problems.warn(row.number, f"{found}, and files with semicolons often have decimal commas. {rule}.")
