"""Answers that already exist, in the dataset's own columns. No agent is called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.records import ToolCall, Turn
from evalgate.base.text import listed
from evalgate.base.time_limit import TimeLimit
from evalgate.config import jsonpath
from evalgate.config.columns import Columns, column_key
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, AgentProtocol, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.draft import finished_call, reported_calls

REPLY_COLUMNS = ("response", "reply", "output")
_ONE_REPLY = "a row holds one reply, so it answers one message"


class Recorded(AgentProtocol):
    keys = frozenset({"reply", "tool_calls", "context"})
    calls_agent = False
    runs_from_workspace = True

    def connect(self, runtime: Runtime) -> Agent:
        return _Rows(self.config)

    def validate(self) -> None:
        """Its columns are held against each dataset, by `why_unanswerable`."""

    def location(self) -> str:
        return "recorded answers"

    def reports(self) -> set[str]:
        return {"tools"} if self.config.tool_calls else set()

    def why_no_history(self) -> str | None:
        return None  # it is for the judge to see

    @classmethod
    def check_path(cls, path: str) -> str:
        return path  # a column may have any name

    def why_unanswerable(self, cases: Sequence[CaseInputs], most_turns: int) -> str | None:
        config, columns = self.config, dict.fromkeys(column for case in cases for column in case.row)
        if not columns:
            return "its answers are a dataset's, and the eval has none. Add `dataset`"
        if most_turns > 1:
            return f"{_ONE_REPLY}, but a case has {most_turns}. Give each turn a row of its own"
        if not any(reply_column(config, case) for case in cases):
            usual = f"none of {listed(REPLY_COLUMNS)} is a column that no check reads"
            return f"{usual} (found {listed(columns)}). Name the replies' column with `reply`"
        if config.reply and column_key(config.reply) in map(column_key, cases[0].checked_columns):
            return f"a check reads `{config.reply}`, so the replies would be held against themselves. Use two columns"
        for key in sorted(self.keys):
            if (name := getattr(config, key)) and not any(_cells(name, case.row) for case in cases):
                return f"`{key}` names the column `{name}`, which no row has (found {listed(columns)}). Correct it"
        return None


@dataclass
class _Rows(Agent):
    calls_agent = False

    config: TargetConfig
    # By the try, which its time limit stands for: a conversation that is reset gets no second reply.
    _open: WeakKeyDictionary[TimeLimit, Session] = field(default_factory=WeakKeyDictionary)

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return self._open.setdefault(limit, RecordedRow(self.config, case))


@dataclass
class RecordedRow(Session):
    config: TargetConfig
    case: CaseInputs
    answered: bool = False

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        if self.answered:
            raise TryFailed("eval_error", _ONE_REPLY, source="eval")
        self.answered = True
        return self.turn(message)

    def turn(self, message: str, *, may_be_empty: bool = False) -> Turn:
        name = reply_column(self.config, self.case) or ""
        reply, holder = self._cell(name), self._cell(name.rpartition(".")[0])
        reply = "" if reply is None and may_be_empty and name in self.case.row else reply
        by_another = isinstance(holder, dict) and holder.get("role", "assistant") not in ("assistant", "ai", "model")
        if reply in (None, [], {}) or by_another:
            raise TryFailed("bad_reply", "the row holds no reply of the agent's. Fill it in, or remove the row")
        if isinstance(reply, dict) and reply.get("error"):
            raise TryFailed("error_event", "the row's reply is an error", as_text(reply["error"]))
        # A check would find its text in a tool's result, too.
        if isinstance(reply, list) and any(isinstance(item, dict) and "role" in item for item in reply):
            advice = "Name the text with a path, such as `reply: response[-1].content`"
            raise TryFailed("bad_reply", f"the row's reply is a list of messages. {advice}")
        calls = _tool_calls(self._cell(self.config.tool_calls))
        return Turn(message=message, reply=as_text(reply), tool_calls=calls, context=self._cell(self.config.context))

    def _cell(self, name: str | None) -> Any:
        filled = [cell for cell in _cells(name, self.case.row) if not is_blank(cell)] if name else []
        return filled if len(filled) > 1 else next(iter(filled), None)


def reply_column(config: TargetConfig, case: CaseInputs) -> str | None:
    checked = set(map(column_key, case.checked_columns))
    free = (name for name in REPLY_COLUMNS if name in case.row and name not in checked)
    return config.reply or next(free, None)


def _cells(name: str, row: Columns) -> list[Any]:
    """The column of this name, or else what the name finds in the row as a JSONPath."""
    if name in row:
        return [row[name]]
    dotted = re.fullmatch(r"[^$.\[]+(\.[^.\[*]+)+", name)  # JSONPath takes no digit after a dot
    try:
        return jsonpath.find("".join(f"[{key!r}]" for key in name.split(".")) if dotted else name, dict(row))
    except ValueError:
        return []


def _tool_calls(cell: Any) -> tuple[ToolCall, ...] | None:
    """An empty cell does not say that no tool was called; `[]` does."""
    if cell is None:
        return None
    try:
        return tuple(map(finished_call, reported_calls(cell)))
    except (LookupError, TypeError, AttributeError, ValueError):
        message = "the row's tool calls cannot be read. Write their names, or a JSON list of `name` and `arguments`"
        raise TryFailed("bad_reply", message, as_text(cell)) from None
