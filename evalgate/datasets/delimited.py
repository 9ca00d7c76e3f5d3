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
    candidates = list(_DELIMITERS)
    if tabs:
        candidates.insert(0, "\t")  # the first wins a tie
    if declared := _DECLARED.match(text):
        text = text[declared.end() :]
        candidates = [declared[1]]
    samples = {candidate: _sample(text, candidate, known) for candidate in candidates}
    delimiter = max(candidates, key=lambda candidate: _fit(samples[candidate], known))
    sample = samples[delimiter]
    if not sample:
        return
    if len(sample[0].cells) == 1:  # Excel quotes only its own delimiter, and a lone column does not show which it is
        delimiter = _ONE_COLUMN
    for row in rows_below_header(_lines(text, delimiter, sample, problems), known, problems):
        if delimiter == ";":
            _warn_of_numbers(row, problems)
        yield row


def _sample(text: str, delimiter: str, known: Collection[str]) -> list[Line]:
    """The header and the first lines below it, as this delimiter would split them."""
    leading_blanks = len(text) - len(text.lstrip())
    end = text.find("\n", leading_blanks + _SAMPLE_CHARACTERS)
    if end >= 0:
        text = text[:end]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    sample = list(islice(filled(_numbered(reader)), SAMPLE_LINES))
    return sample[header_index(sample, known) :]


def _numbered(reader: "Reader") -> Iterator[Line]:
    number = 1
    for cells in reader:
        if cells:
            yield Line(number, cells)
        number = reader.line_num + 1


def _fit(sample: Sequence[Line], known: Collection[str]) -> tuple[float, ...]:
    """How well a delimiter split this sample, as a key to sort by. The greatest is the best."""
    if not sample:
        return ()
    header = sample[0]
    share_like_header = sum(len(line.cells) == len(header.cells) for line in sample) / len(sample)
    return header.count_known(known), len(header.cells) > 1, share_like_header, -header.number, header.width


def _lines(text: str, delimiter: str, sample: Sequence[Line], problems: RowProblems) -> Iterator[Line]:
    """The header and all the lines below it."""
    header = sample[0]
    *above, from_header = text.split("\n", header.number - 1)
    header_text = from_header.partition("\n")[0]
    # Spaces in a cell are data, unless the header shows that they were typed for the eye.
    spaced = header_text.count(f"{delimiter} ") >= max(1, header.width - 1)
    padded = spaced and f" {delimiter}" in header_text
    source = io.StringIO("\n" * len(above) + from_header)  # the empty lines keep the numbering
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=spaced, strict=True)

    named_cells = len(header.cells)
    most_cells = named_cells
    if len(sample) > 2:  # some programs end each row, but not the header, with a delimiter
        most_cells = max(named_cells, min(len(line.cells) for line in sample[1:]))

    next_number = header.number
    try:
        for line in _numbered(reader):
            next_number = reader.line_num + 1
            has_extra_cells = len(line.cells) > most_cells or "".join(line.cells[named_cells:]).strip()
            if has_extra_cells and line.width:
                cause = f"there are more cells than the {named_cells} that row {header.number} names"
                advice = f"Put double quotes around a cell that holds a {_DELIMITERS.get(delimiter, 'delimiter')}"
                problems.refuse(line.number, cause, advice)
            elif padded:
                yield Line(line.number, [cell.strip(" ") for cell in line.cells])
            else:
                yield line
    except csv.Error:
        cause = "a cell starts with a double quote, but does not end with one"
        advice = 'Put quotes around the whole cell, and write each quote inside it twice: "She said ""hi"""'
        raise problems.fatal(cause, advice, line=next_number) from None


def _warn_of_numbers(row: Row, problems: RowProblems) -> None:
    for column, cell in row.values.items():
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
            cause = (
                f"column `{column}` has a number like 1,200 or 1.200, "
                "and files with semicolons often have decimal commas"
            )
            problems.warn(row.number, cause, "The `number` check takes a comma for thousands and a point for decimals")
