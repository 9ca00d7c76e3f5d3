"""The `t` that an eval in Python receives."""

import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, NoReturn, TypeVar, cast

from evalgate.base.attachments import Attachment
from evalgate.base.lists import list_in
from evalgate.base.text import UniqueNames
from evalgate.checks import evaluation
from evalgate.python.handle import Handle
from evalgate.python.matchers import Matcher, make_check, record_check, record_function, record_matcher
from evalgate.python.view import TurnView, UnreadReply
from evalgate.suite.attachments import paths_in
from evalgate.suite.types import Case, Dialogue, GradeCheck
from evalgate.targets.agent import Simulation

_T = TypeVar("_T")
_Path = str | PathLike[str]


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

    def grounded(self, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        """The score is the share of the reply's claims that the context or a tool's result supports. All must be."""
        return self._ask("grounded", True, name=name)

    def relevant(self, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        return self._ask("relevant", True, name=name)

    def goal(self, goal: str, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        return self._ask("goal", goal, name=name)

    def refuses(self, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        return self._ask("refuses", True, name=name)

    def __call__(
        self, prompt: str, choices: Mapping[str, float] | None = None, *, name: str | None = None
    ) -> Coroutine[Any, Any, Handle]:
        """Your own question, with a score from 0 to 1 for each choice. Default: yes and no."""
        return self._ask("judge", prompt, name=name, choices=choices)


class Conversation(TurnView):
    """One attempt of one case. evalgate creates it; a failed turn ends the eval as an infrastructure failure."""

    def __init__(self, case: Case, dialogue: Dialogue, grade: GradeCheck, filename: str, line: int) -> None:
        super().__init__(case.row, dialogue.outcome.turns)
        self._case = case
        self._dialogue = dialogue
        self._check_ids = UniqueNames()
        self._outcome = dialogue.outcome
        self._grade = grade
        self._filename = filename
        self._first_line = line
        self._handles: list[Handle] = []
        self._unfinished: dict[Coroutine[Any, Any, Any], int] = {}  # each with the line of its call
        self._refusal: Exception | None = None  # the first of `send`, which the eval may have caught
        self.judge = Judges(self._judge)

    @property
    def session_id(self) -> str | None:
        return self._dialogue.session_id

    def send(
        self,
        message: str,
        *,
        attach: _Path | Sequence[_Path] | Iterator[_Path] | None = None,
        tool_results: Mapping[str, Any] | None = None,
    ) -> Coroutine[Any, Any, str]:
        """One turn; gives the reply.

        `attach` names the files that go with it. `tool_results`, by tool name, answer a model that waits for them.
        """
        try:
            if not isinstance(message, str):
                kind = type(message).__name__
                raise TypeError(f"`send` takes text, not {kind}. For a row of messages, see `user_turns`")
            files = self._files_at(attach)
        except Exception as error:
            self._refusal = self._refusal or error
            raise

        async def turn() -> str:
            answer = await self._dialogue.send(message, tool_results or {}, files)
            if answer.reply_unread:
                return cast(str, UnreadReply())
            return answer.reply

        return self._track(turn)

    def _files_at(self, attach: object) -> list[Attachment]:
        row, finder = self._case.row, self._case.finder
        assert finder
        return [finder.in_code(path, row) for path in paths_in(attach, row)]

    def simulate(self, goal: str, *, persona: str | None = None, max_turns: int = 5) -> Coroutine[Any, Any, Handle]:
        """The judge's model plays the user from here on. Reaching the goal is the check that it gives."""
        self._require_turn()
        check = make_check(self._check_ids, "goal", goal, self._line(), scope="conversation")

        async def conversation() -> Handle:
            await self._dialogue.simulate(Simulation(goal, persona, max_turns), {})
            result = await self._grade(check, len(self._turns) - 1)
            return self._keep(Handle(self._outcome.checks, result, "share"))

        return self._track(conversation)

    def reset(self) -> None:
        """Start a new conversation with the agent. What was recorded stays."""
        self._dialogue.reset()

    def succeeded(self) -> Handle:
        """The last turn ended, and the model was not cut short."""
        return self._assert("succeeded", True)

    def called_tool(self, name: str, *, scope: str = "turn") -> Handle:
        """In the last turn or, with `scope="conversation"`, in any so far."""
        return self._assert("called_tool", name, scope=scope)

    def called_tool_with(self, name: str, arguments: Mapping[str, Any], *, scope: str = "turn") -> Handle:
        """A call includes these arguments: objects match as subsets, lists item by item."""
        return self._assert("called_tool", name, arguments=dict(arguments), scope=scope)

    def tool_sequence(
        self, calls: Sequence[str | Mapping[str, Any]], *, order: str = "in_order", scope: str = "turn"
    ) -> Handle:
        """Each is a name, or has `name` and `with`. `order` may also be "exact" or "any"."""
        return self._assert("tool_sequence", _as_list(calls), order=order, scope=scope)

    def only_tools(self, names: Sequence[str], *, scope: str = "turn") -> Handle:
        """No other tool was called."""
        return self._assert("only_tools", _as_list(names), scope=scope)

    def retrieved(self, ids: Sequence[object], *, scope: str = "turn") -> Handle:
        """These are among the context's items, or their ids. The score is their share."""
        return self._assert("retrieved", _as_list(ids), scope=scope)

    def similar(self, text: str, *, name: str | None = None) -> Coroutine[Any, Any, Handle]:
        """The score is the cosine of the reply and this text, and it gates at 0.8."""
        return self._judge("similar", text, name=name)

    def check(self, value: _T, matcher: Matcher | Callable[[_T], object], *, name: str | None = None) -> Handle:
        """A function gives true or false, a float score, or `{"pass": ..., "score": ..., "detail": ...}`."""
        results = self._outcome.checks
        turn = max(0, len(self._outcome.turns) - 1)
        if isinstance(matcher, Matcher):
            return self._keep(record_matcher(results, self._check_ids, matcher, value, name, turn, self._line()))
        return self._keep(record_function(results, self._check_ids, matcher, value, name, turn, self._line()))

    def skip(self, reason: str = "") -> NoReturn:
        """End the eval here. A skip is not a pass, and erases no earlier failure."""
        raise Skipped(reason)

    def _assert(self, kind: str, expected: Any, **modifiers: Any) -> Handle:
        self._require_turn()
        transcript = self._outcome.transcript
        on_last_turn = partial(evaluation.evaluate, transcript=transcript, turn=len(transcript.turns) - 1)
        check = make_check(self._check_ids, kind, expected, self._line(), **modifiers)
        return self._keep(record_check(self._outcome.checks, check, on_last_turn))

    def _judge(self, kind: str, expected: Any, **modifiers: Any) -> Coroutine[Any, Any, Handle]:
        self._require_turn()
        check = make_check(self._check_ids, kind, expected, self._line(), **modifiers)
        turn = len(self._outcome.turns) - 1

        async def verdict() -> Handle:
            result = await self._grade(check, turn)
            return self._keep(Handle(self._outcome.checks, result, check.spec.type.scale))

        return self._track(verdict)

    def _keep(self, handle: Handle) -> Handle:
        self._handles.append(handle)
        return handle

    def _track(self, action: Callable[[], Coroutine[Any, Any, _T]]) -> Coroutine[Any, Any, _T]:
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
        """The line of the eval's file that is running, or else the eval's first."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename != self._filename:
            frame = frame.f_back
        if frame.f_code.co_filename == self._filename:
            return frame.f_lineno
        return self._first_line


def _as_list(items: Sequence[object]) -> list[object]:
    """A text is one item, unless it is a list as a spreadsheet holds one."""
    if not isinstance(items, str):
        return list(items)
    inner = list_in(items)
    if inner is None:
        return [items]
    return inner
