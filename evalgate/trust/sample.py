"""A sample of a run's replies, as a workbook for people to label. It holds no verdict of ours."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from evalgate.base.errors import UsageError, writing
from evalgate.base.json_values import as_text
from evalgate.base.records import Attempt, Turn
from evalgate.config.columns import column_key
from evalgate.datasets.prompts import INPUT_COLUMNS
from evalgate.suite.labels import CONTEXT, LABEL, TOOL_CALLS
from evalgate.suite.types import Case, Suite
from evalgate.targets.protocols.recorded import REPLY_COLUMNS
from evalgate.trust.conversations import stored_conversations

_LONGEST_CELL = 32_767  # the most characters that Excel takes

_Row = dict[str, str]  # by column


def write_samples(folder: Path, suite: Suite, size: int, out: Path) -> Iterator[tuple[Path, int]]:
    """Writes one workbook for each eval of one turn, and yields its path and its number of rows."""
    workbooks: dict[Path, list[_Row]] = {}
    for eval_id, conversations in stored_conversations(folder, suite).items():
        rows = _rows_to_label(conversations)
        if rows:
            name = re.sub(r"[^A-Za-z0-9_-]", "-", eval_id)
            workbooks[out / f"labels-{name}.xlsx"] = random.Random(0).sample(rows, min(size, len(rows)))
    if not workbooks:
        raise UsageError("holds no reply to a case of one turn that this suite still has", "Run it again", where=folder)
    for path in workbooks:
        if path.exists():
            raise UsageError("exists, and may hold labels already", "Move it, or choose another `--out`", where=path)
    for path, rows in workbooks.items():
        _write_workbook(path, rows)
        yield path, len(rows)


def _rows_to_label(conversations: Sequence[tuple[Case, Attempt]]) -> list[_Row]:
    """A row for each conversation of one turn that a workbook can hold."""
    rows = []
    for case, attempt in conversations:
        if len(attempt.turns) != 1 or not attempt.turns[0].message:
            continue
        if case.files and any(map(_has_parts, case.row.values())):
            continue
        row = _row(case, attempt.turns[0])
        if all(len(text) <= _LONGEST_CELL for text in row.values()):
            rows.append(row)
    return rows


def _has_parts(cell: object) -> bool:
    """Whether it holds messages in parts. A workbook would keep them as text, and a judge would see no file."""
    return '"content": [' in as_text(cell)


def _row(case: Case, turn: Turn) -> _Row:
    """The case's own row, then what was sent and what came back, and an empty label."""
    tool_calls = None
    if turn.tool_calls is not None:
        tool_calls = [call.model_dump(include={"name", "arguments", "result"}) for call in turn.tool_calls]
    added = {_reply_column(case): turn.reply, CONTEXT: turn.context, TOOL_CALLS: tool_calls, LABEL: ""}

    cells = {column: cell for column, cell in case.row.items() if column_key(column) not in added}
    if not any(column in case.row for column in INPUT_COLUMNS):
        cells["message_sent"] = turn.message
    cells |= added
    return {column: as_text(cell) for column, cell in cells.items() if cell is not None}


def _reply_column(case: Case) -> str:
    """The first of the usual names that no check reads as a column."""
    checked = {column_key(column) for column in case.checked_columns}
    for column in REPLY_COLUMNS:
        if column not in checked:
            return column
    return REPLY_COLUMNS[0]


def _write_workbook(path: Path, rows: Sequence[_Row]) -> None:
    columns = list(dict.fromkeys(chain.from_iterable(rows)))
    columns.remove(LABEL)
    columns.append(LABEL)

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.freeze_panes = "A2"
    for column_number, column in enumerate(columns, 1):
        width = 12 if column == LABEL else 50
        sheet.column_dimensions[get_column_letter(column_number)].width = width
        _write_text(sheet, 1, column_number, column)
        for row_number, row in enumerate(rows, 2):
            _write_text(sheet, row_number, column_number, row.get(column, ""))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        workbook.save(path)


def _write_text(sheet: Worksheet, row_number: int, column_number: int, text: str) -> None:
    encodable = text.encode(errors="replace").decode()
    cell = sheet.cell(row_number, column_number, ILLEGAL_CHARACTERS_RE.sub("\ufffd", encodable))
    # As text, so that `=1+1` is no formula, now or after an edit.
    cell.data_type = "s"
    cell.number_format = "@"
    cell.alignment = Alignment(wrap_text=True, vertical="top")
    cell.font = Font(bold=row_number == 1)
