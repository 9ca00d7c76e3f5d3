"""Answers that already exist, in the dataset's own columns. No agent is called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.lists import list_in
from evalgate.base.records import ToolCall, Trace, Turn, Usage
from evalgate.base.text import listed
from evalgate.config import jsonpath
from evalgate.config.columns import Columns, column_key
from evalgate.targets.agent import CaseInputs, TargetProtocol
from evalgate.targets.config import TargetConfig
from evalgate.targets.content import is_content, reply_text
from evalgate.targets.draft import finished_call, reported_calls
from evalgate.targets.giving_up import checked_for_giving_up
from evalgate.targets.usage import cost_of, updated_usage

REPLY_COLUMNS = ("response", "reply", "output")
TRACE_COLUMN = "evalgate_trace"  # in which a row from a file of traces has its steps
UNKNOWN_INPUT = "(not in the trace)"  # as such a row's `input`
ONE_REPLY = "a row holds one reply, so it answers one message"
NAME_REPLY_COLUMN = "Name the replies' column with `reply`"
_AGENT_ROLES = ("assistant", "ai", "model")


class Recorded(TargetProtocol):
    keys = frozenset({"reply", "tool_calls", "context", "usage", "price"})
    runs_from_workspace = True

    def validate(self) -> None:
        """Its columns are held against each dataset, by `why_unanswerable`."""

    def location(self) -> str:
        return "recorded answers"

    def reply_reports(self) -> set[str]:
        return self.config.reported_by_paths()

    def why_no_history(self) -> Problem | None:
        return None  # it is for the judge to see

    def why_no_files(self, folder: Path) -> Problem | None:
        return None  # so are they

    @classmethod
    def check_path(cls, path: str) -> str:
        return path  # a column may have any name

    def why_unanswerable(self, cases: Sequence[CaseInputs], most_turns: int) -> Problem | None:
        config = self.config
        columns: dict[str, None] = {}  # in the order of their first use
        for case in cases:
            columns.update(dict.fromkeys(case.row))
        if not columns:
            return Problem("its answers are a dataset's, and the eval has none", "Add `dataset`")
        if most_turns > 1:
            return Problem(f"{ONE_REPLY}, but a case has {most_turns}", "Give each turn a row of its own")
        if not any(reply_column(config, case) for case in cases):
            cause = f"none of {listed(REPLY_COLUMNS)} is a column that no check reads (found {listed(columns)})"
            return Problem(cause, NAME_REPLY_COLUMN)
        if config.reply and column_key(config.reply) in map(column_key, cases[0].checked_columns):
            cause = f"a check reads `{config.reply}`, so the replies would be held against themselves"
            return Problem(cause, "Use two columns")
        for key in ("context", "reply", "tool_calls", "usage"):
            name = getattr(config, key)
            if name and not any(_cells(name, case.row) for case in cases):
                cause = f"`{key}` names the column `{name}`, which no row has (found {listed(columns)})"
                return Problem(cause, "Correct it")
        return None


@dataclass
class RecordedRow:
    config: TargetConfig
    case: CaseInputs

    def turn(self, *, may_be_empty: bool = False) -> Turn:
        """The row's answer, as a turn without its message. Raises AttemptFailed if it holds no usable reply."""
        name = reply_column(self.config, self.case) or ""
        reply = self._cell(name)
        trace = _trace(self.case.row.get(TRACE_COLUMN))
        if reply is None and trace:  # it ends before the answer, but may show a banned call
            return self._turn("", trace).model_copy(update={"reply_unread": True})
        if reply is None and may_be_empty and name in self.case.row:
            reply = ""
        holder = self._cell(name.rpartition(".")[0])  # the message, if the reply is a field of one
        has_other_role = isinstance(holder, dict) and holder.get("role", "assistant") not in _AGENT_ROLES
        if reply in (None, [], {}) or has_other_role:
            raise AttemptFailed("bad_reply", "the row holds no reply of the agent's. Fill it in, or remove the row")
        if isinstance(reply, dict) and reply.get("error"):
            raise AttemptFailed("error_event", "the row's reply is an error", as_text(reply["error"]))
        # A check would find its text in a tool's result, too.
        if isinstance(reply, list) and any(isinstance(item, dict) and "role" in item for item in reply):
            advice = "Name the text with a path, such as `reply: response[-1].content`"
            raise AttemptFailed("bad_reply", f"the row's reply is a list of messages. {advice}")
        return checked_for_giving_up(self._turn(_text(reply), trace))

    def _turn(self, reply: str, trace: Trace | None) -> Turn:
        usage = _usage(self._cell(self.config.usage))
        return Turn(
            message="",
            reply=reply,
            tool_calls=_tool_calls(self._cell(self.config.tool_calls)),
            context=self._cell(self.config.context),
            usage=usage,
            cost_usd=cost_of(usage, self.config.price),
            trace=trace,
        )

    def _cell(self, name: str | None) -> Any:
        """The one value that the name finds, a list if it finds several, or None. Blanks do not count."""
        if not name:
            return None
        filled = [cell for cell in _cells(name, self.case.row) if not is_blank(cell)]
        if not filled:
            return None
        if len(filled) == 1:
            return filled[0]
        return filled


def reply_column(config: TargetConfig, case: CaseInputs) -> str | None:
    """The target's `reply`, or else the first of the usual columns that the row has and no check reads."""
    if config.reply:
        return config.reply
    checked = {column_key(column) for column in case.checked_columns}
    for name in REPLY_COLUMNS:
        if name in case.row and name not in checked:
            return name
    return None


def _cells(name: str, row: Columns) -> list[Any]:
    """The column of this name, or else what the name finds in the row as a JSONPath."""
    if name in row:
        return [row[name]]
    path = name
    if re.fullmatch(r"[^$.\[]+(\.[^.\[*]+)+", name):  # JSONPath takes no digit after a dot
        path = "".join(f"[{key!r}]" for key in name.split("."))
    try:
        return jsonpath.find(path, dict(row))
    except ValueError:
        return []


def _text(reply: Any) -> str:
    try:
        if isinstance(reply, str) and (items := list_in(reply)) and is_content(items):  # as a CSV file holds blocks
            return reply_text(items)
        return reply_text(reply)
    except (TypeError, ValueError):
        message = "the row's reply holds content that cannot be read. Name its text with a path in `reply`"
        raise AttemptFailed("bad_reply", message, as_text(reply)) from None


def _trace(cell: Any) -> Trace | None:
    try:
        return Trace.model_validate(cell) if isinstance(cell, dict) else None
    except ValueError:
        raise AttemptFailed("bad_reply", f"the row's `{TRACE_COLUMN}` cannot be read. Remove that column") from None


def _usage(cell: Any) -> Usage | None:
    try:
        return updated_usage(None, [parse_json(cell) if isinstance(cell, str) else cell])
    except (TypeError, AttributeError, ValueError):
        message = "the row's usage cannot be read. Write a mapping of `input_tokens` and `output_tokens`"
        raise AttemptFailed("bad_reply", message, as_text(cell)) from None


def _tool_calls(cell: Any) -> tuple[ToolCall, ...] | None:
    """None for an empty cell, which does not say that no tool was called; `[]` does."""
    if cell is None:
        return None
    try:
        return tuple(finished_call(call) for call in reported_calls(cell))
    except (LookupError, TypeError, AttributeError, ValueError):
        message = "the row's tool calls cannot be read. Write their names, or a JSON list of `name` and `arguments`"
        raise AttemptFailed("bad_reply", message, as_text(cell)) from None
