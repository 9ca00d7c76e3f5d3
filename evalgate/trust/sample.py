"""A sample of a run's replies, as a workbook for people to label. It holds no verdict of ours."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from evalgate.base.errors import UsageError, writing
from evalgate.base.json_values import as_text
from evalgate.base.records import Attempt
from evalgate.config.columns import column_key
from evalgate.datasets.prompts import INPUT_COLUMNS
from evalgate.suite.labels import CONTEXT, LABEL, TOOL_CALLS
from evalgate.suite.types import Case, Suite
from evalgate.targets.protocols.recorded import REPLY_COLUMNS
from evalgate.trust.conversations import stored_conversations

_LONGEST_CELL = 32_767


def write_samples(folder: Path, suite: Suite, size: int, out: Path) -> Iterator[tuple[Path, int]]:
    """One workbook for each eval of one turn, with its number of rows."""
    sheets = {}
    for name, found in stored_conversations(folder, suite).items():
        rows = [_row(case, attempt) for case, attempt in found if len(attempt.turns) == 1 and attempt.turns[0].message]
        rows = [row for row in rows if max(map(len, row.values())) <= _LONGEST_CELL]
        if rows:
            sheets[out / f"labels-{re.sub(r'[^A-Za-z0-9_-]', '-', name)}.xlsx"] = random.Random(0).sample(
                rows, min(size, len(rows))
            )
    if not sheets:
        raise UsageError(f"{folder}: holds no reply to a case of one turn that this suite still has. Run it again.")
    for path in (path for path in sheets if path.exists()):
        raise UsageError(f"{path}: exists, and may hold labels already. Move it, or choose another `--out`.")
    for path, rows in sheets.items():
        _write(path, rows)
        yield path, len(rows)


def _row(case: Case, attempt: Attempt) -> dict[str, str]:
    turn, read = attempt.turns[0], set(map(column_key, case.checked_columns))
    reply = next((name for name in REPLY_COLUMNS if name not in read), REPLY_COLUMNS[0])
    calls = turn.tool_calls and [call.model_dump(include={"name", "arguments", "result"}) for call in turn.tool_calls]
    own: dict[str, Any] = {reply: turn.reply, CONTEXT: turn.context, TOOL_CALLS: calls, LABEL: ""}
    asked = {} if any(name in case.row for name in INPUT_COLUMNS) else {"message_sent": turn.message}
    kept = {name: cell for name, cell in case.row.items() if column_key(name) not in own}
    return {name: as_text(cell) for name, cell in (kept | asked | own).items() if cell is not None}


def _write(path: Path, rows: Sequence[dict[str, str]]) -> None:
    columns = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name == LABEL)
    sheet = (workbook := Workbook()).worksheets[0]
    for number, texts in enumerate([columns, *([row.get(name, "") for name in columns] for row in rows)], 1):
        for place, text in enumerate(texts, 1):
            cell = sheet.cell(
                number, place, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text.encode(errors="replace").decode())
            )
            cell.data_type, cell.number_format = "s", "@"  # so that `=1+1` is no formula, now or after an edit
            cell.alignment, cell.font = Alignment(wrap_text=True, vertical="top"), Font(bold=number == 1)
    for place, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(place)].width = 12 if name == LABEL else 50
    sheet.freeze_panes = "A2"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        workbook.save(path)
