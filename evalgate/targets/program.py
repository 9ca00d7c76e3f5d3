"""What the `python` and `command` protocols share: what a program is given for a turn, and how its answer is read."""

import json
import math
import re
import time
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from evalgate.base.attachments import Files
from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text
from evalgate.base.records import ToolCall, Turn
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.targets.agent import AgentProtocol, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.content import NO_VALUE, OBJECT_NAME, calls_in, reply_text, without_terminal_codes
from evalgate.targets.draft import finished_call, reported_calls, whole_characters
from evalgate.targets.http_protocol import WRONG_SHAPE, agent_error
from evalgate.targets.usage import cost_of, updated_usage

_LONGEST_NAME = 255  # in bytes
_NO_REPLY = (
    "the agent gave no reply. Give text, or a mapping with `reply` and optionally `tool_calls`, `context` and `usage`"
)
_UNREADABLE = (
    "its reply, tool calls or usage cannot be read. A reply is text, or the agent's message or content blocks. "
    "A call is a name, or has `name` and `arguments`; usage has `input_tokens` and `output_tokens`"
)


def _finite_or_null(spelling: str) -> float | None:
    number = float(spelling)
    return number if math.isfinite(number) else None


def _is_missing(reply: Any) -> bool:
    return reply is None or (isinstance(reply, str) and OBJECT_NAME.fullmatch(reply.strip()) is not None)


def _all_calls(answer: dict[str, Any]) -> tuple[ToolCall, ...]:
    """Those that it lists, and those that only its reply's messages hold."""
    listed = [finished_call(call) for call in reported_calls(answer["tool_calls"])]
    in_reply = [finished_call(call) for call in reported_calls(calls_in(answer["reply"]))]
    unlisted = [call for call in in_reply if not any(_is_same_call(call, other) for other in listed)]
    return (*listed, *unlisted)


def _is_same_call(call: ToolCall, listed: ToolCall) -> bool:
    if call.name != listed.name:
        return False
    if call.id and call.id == listed.id:
        return True
    return listed.arguments_unknown or call.arguments == listed.arguments


def _name_on_disk(name: str) -> str:
    """A row may give its file any name."""
    name = name.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
    return re.sub(r"[/\\\x00]|^\.+$", "_", name)


# Python writes NaN where pandas, pydantic and JavaScript write null.
ANSWER_DECODER = json.JSONDecoder(parse_constant=_finite_or_null, parse_float=_finite_or_null, strict=False)


class ProgramProtocol(AgentProtocol):
    keys = frozenset({"system", "model", "price"})
    takes_tool_results = False
    runs_from_workspace = True
    hands_over_row = True

    def reply_reports(self) -> set[str]:
        return {"tools", "usage"}

    def why_no_history(self) -> Problem | None:
        return None

    def why_no_files(self, folder: Path) -> Problem | None:
        return None

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        if any(file.link for file in files):
            return Problem("a program gets a path, and evalgate fetches no URL", "Commit the file, and name its path")
        return None

    def row_columns(self, folder: Path) -> set[str]:
        return {WHOLE_ROW}


class ProgramSession(Session):
    def __init__(self, config: TargetConfig, case: CaseInputs) -> None:
        self.system = case.system or config.system
        self.warnings: tuple[str, ...] = ()
        self.has_files = bool(case.history_files)  # in the conversation so far
        self._config = config
        self._row = dict(case.row)
        self._id = str(uuid4())
        self._messages: list[dict[str, Any]] = []
        if self.system:
            self._messages.append({"role": "system", "content": self.system})
        history = [dict(message) for message in case.history]
        self._messages += history
        self._unlisted_files = [(history[index], files) for index, files in (case.history_files or {}).items()]
        self._scratch = ExitStack()
        self._last_answer: Any = None

    async def prepare(self) -> None:
        """Does what must come before a turn, and does not count as its latency."""

    @abstractmethod
    async def answer(self, request: bytes) -> Any:
        """What the program answers to one line of JSON. Raises AttemptFailed."""

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        self._last_answer = None
        for earlier, its_files in self._unlisted_files:
            earlier["files"] = self._listed(its_files)
        self._unlisted_files = []
        asked: dict[str, Any] = {"role": "user", "content": message}
        if files:
            self.has_files = True
            asked["files"] = self._listed(files)
        self._messages.append(asked)
        request = {"message": message, "messages": self._messages, "session": self._id, "row": self._row}
        request["files"] = asked.get("files", [])
        if self.trace_context:
            request["traceparent"] = self.trace_context.traceparent
        await self.prepare()
        started = time.perf_counter()
        answer = await self.answer(json.dumps(request, default=str).encode() + b"\n")
        latency_s = round(time.perf_counter() - started, 4)
        if isinstance(answer, str) and not NO_VALUE.fullmatch(answer.strip()):
            answer = {"reply": answer}
        self._last_answer = answer
        if isinstance(answer, dict) and answer.get("error"):
            raise agent_error(answer["error"])
        if not isinstance(answer, dict) or _is_missing(answer.get("reply")):
            raise AttemptFailed("bad_reply", _NO_REPLY, as_text(answer))
        try:
            turn = self._turn(message, answer)
        except WRONG_SHAPE:
            raise AttemptFailed("bad_reply", _UNREADABLE, as_text(answer)) from None
        self._messages.append({"role": "assistant", "content": turn.reply})
        return turn.model_copy(update={"latency_s": latency_s})

    def _listed(self, files: Files) -> list[dict[str, str]]:
        """Each is a copy, since a program may delete or overwrite its upload."""
        listed = []
        for file in files:
            folder = self._scratch.enter_context(TemporaryDirectory(prefix="evalgate-"))
            path = Path(folder, _name_on_disk(file.name))
            path.write_bytes(file.read())
            listed.append({"path": str(path), "media_type": file.media_type})
        return listed

    async def aclose(self) -> None:
        self._scratch.close()

    def broken_turn(self, message: str) -> Turn:
        try:
            turn = self._turn(message, self._last_answer | {"reply": ""})
        except WRONG_SHAPE:  # also if no answer came, or it was no mapping
            return super().broken_turn(message)
        return turn.model_copy(update={"unanswered": True})

    def _turn(self, message: str, answer: dict[str, Any]) -> Turn:
        usage = updated_usage(None, [answer.get("usage")])
        tool_calls = None
        if answer.get("tool_calls") is not None:
            tool_calls = _all_calls(answer)
        return Turn(
            message=message,
            reply=without_terminal_codes(whole_characters(reply_text(answer["reply"]))),
            tool_calls=tool_calls,
            context=answer.get("context"),
            usage=usage,
            cost_usd=cost_of(usage, self._config.price),
            session=self._id,
            warnings=self.warnings,
        )
