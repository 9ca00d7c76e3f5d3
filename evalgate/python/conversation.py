"""The `t` that an eval in Python receives."""

import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

from evalgate.base.records import ToolCall, Turn
from evalgate.checks import grading
from evalgate.checks.check import Transcript
from evalgate.datasets.prompts import INPUT_COLUMNS, prompt_of
from evalgate.python.handle import Handle
from evalgate.python.matchers import Matcher, graded, make_check, matched, satisfied
from evalgate.suite.types import Grade
from evalgate.targets.recording import RecordingSession

_T = TypeVar("_T")


class Skipped(BaseException):
    """Not an Exception, so that an eval's own `except Exception` lets it through."""


class Judges:
    """`t.judge`. Each judge sees the whole conversation so far, and gates at 0.5."""

    def __init__(self, ask: Callable[..., Coroutine[Any, Any, Handle]]) -> None:
        self._ask = ask

    def factuality(self, expected: str, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        return self._ask("factuality", expected, name=name)

    def closed_qa(self, criterion: str, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        return self._ask("closed_qa", criterion, name=name)

    def __call__(
        self, prompt: str, choices: Mapping[str, float] | None = None, *, name: str | None = None
    ) -> Coroutine[Any, Any, Handle]:
        """Your own question, with a score from 0 to 1 for each choice. Default: yes and no."""
        return self._ask("judge", prompt, name=name, choices=choices)


class Conversation:
    """One try of one case. evalgate creates it; a failed turn ends the eval as an infrastructure failure."""

    def __init__(self, session: RecordingSession, grade: Grade, filename: str, line: int) -> None:
        self._session = session
        self._outcome = session.outcome
        self._grade = grade
        self._filename = filename
        self._first_line = line
        self._handles: list[Handle] = []
        self._unfinished: dict[Coroutine[Any, Any, Any], int] = {}  # each with the line of its call
        self.judge = Judges(self._judge)

    @property
    def row(self) -> Mapping[str, Any]:
        """The dataset's row; empty without a dataset."""
        return self._session.case.row

    @property
    def input(self) -> Any:
        """The row's `inputs`, `input`, `query` or `question`."""
        return self._column("inputs", *INPUT_COLUMNS)

    @property
    def expected(self) -> Any:
        """The row's `expectations`, `expected`, `ground_truth` or `ideal`."""
        return self._column("expectations", "expected", "ground_truth", "ideal")

    @property
    def user_turns(self) -> Sequence[str]:
        """The user's messages in `input`, to send one by one."""
        return prompt_of(self.input).messages

    @property
    def reply(self) -> str:
        return self._last_turn().reply

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """Of the last turn, each with `name`, `arguments` and `result`."""
        calls, self._outcome.reads_tools = self._last_turn().tool_calls, True
        if calls is None:
            raise ValueError("this target does not report tool calls")
        return calls

    @property
    def session_id(self) -> str | None:
        return self._session.id

    def send(self, message: str, *, tool_results: Mapping[str, Any] | None = None) -> Coroutine[Any, Any, str]:
        """One turn; gives the reply. `tool_results`, by tool name, answer a model that waits for the caller."""
        if not isinstance(message, str):
            raise TypeError(f"`send` takes text, not {type(message).__name__}. For a row of messages, see `user_turns`")

        async def turn() -> str:
            return (await self._session.send(message, tool_results or {})).reply

        return self._tracked(turn)

    def reset(self) -> None:
        """Start a new conversation with the agent. What was recorded stays."""
        self._session.reset()

    def succeeded(self) -> Handle:
        """The last turn ended, and the model was not cut short."""
        return self._assert("succeeded", True)

    def called_tool(self, name: str, *, scope: str = "turn") -> Handle:
        """In the last turn or, with `scope="conversation"`, in any so far."""
        return self._assert("called_tool", name, scope=scope)

    def called_tool_with(self, name: str, arguments: Mapping[str, Any], *, scope: str = "turn") -> Handle:
        """A call includes these arguments: objects match as subsets, lists item by item."""
        return self._assert("called_tool", name, arguments=dict(arguments), scope=scope)

    def check(self, value: _T, matcher: Matcher | Callable[[_T], object], *, name: str | None = None) -> Handle:
        """A function gives true or false, a float score, or `{"pass": ..., "score": ..., "detail": ...}`."""
        results, turn = self._outcome.checks, max(0, len(self._outcome.turns) - 1)
        if isinstance(matcher, Matcher):
            return self._kept(matched(results, matcher, value, name, turn, self._line()))
        return self._kept(satisfied(results, matcher, value, name, turn, self._line()))

    def skip(self, reason: str = "") -> NoReturn:
        """End the eval here. A skip is not a pass, and erases no earlier failure."""
        raise Skipped(reason)

    def _column(self, *names: str) -> Any:
        return next((self.row[name] for name in names if name in self.row), None)

    def _last_turn(self) -> Turn:
        if not self._outcome.turns:
            raise ValueError("nothing has been sent yet. Start with `await t.send(...)`")
        return self._outcome.turns[-1]

    def _assert(self, kind: str, expected: Any, **modifiers: Any) -> Handle:
        self._last_turn()
        case, turns = self._session.case, tuple(self._outcome.turns)
        transcript = Transcript(turns, case.row, case.system, self._outcome.broken_off)
        on_last_turn = partial(grading.grade, transcript=transcript, turn=len(turns) - 1)
        check = make_check(kind, expected, self._line(), **modifiers)
        return self._kept(graded(self._outcome.checks, check, on_last_turn))

    def _judge(self, kind: str, expected: Any, **modifiers: Any) -> Coroutine[Any, Any, Handle]:
        self._last_turn()
        check, turn = make_check(kind, expected, self._line(), **modifiers), len(self._outcome.turns) - 1

        async def verdict() -> Handle:
            return self._kept(Handle(self._outcome.checks, await self._grade(check, turn), check.spec.type.scale))

        return self._tracked(verdict)

    def _kept(self, handle: Handle) -> Handle:
        self._handles.append(handle)
        return handle

    def _tracked(self, action: Callable[[], Coroutine[Any, Any, _T]]) -> Coroutine[Any, Any, _T]:
        """A forgotten `await` would drop a check in silence, so each call is noted until it ends."""

        async def run() -> _T:
            try:
                return await action()
            finally:
                self._unfinished.pop(started, None)

        started = run()
        self._unfinished[started] = self._line()
        return started

    def _line(self) -> int:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename != self._filename:
            frame = frame.f_back
        return frame.f_lineno if frame.f_code.co_filename == self._filename else self._first_line
