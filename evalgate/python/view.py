"""What the team's Python sees of a case and its last turn."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from evalgate.base.records import ToolCall, Turn
from evalgate.datasets.prompts import INPUT_COLUMNS, prompt_of

_UNREAD = "the reply has no text, and a part that the target's protocol does not read"


class UnreadReply:
    """What `send` gives for such a reply. An eval that checks only the calls ignores it, and any use of it raises."""

    def _refuse(self, *_: object) -> NoReturn:
        raise ValueError(_UNREAD)

    __getattr__ = __str__ = __repr__ = __bool__ = __len__ = __iter__ = __contains__ = __eq__ = __hash__ = _refuse


class TurnView:
    def __init__(self, row: Mapping[str, Any], turns: Sequence[Turn]) -> None:
        self._row = row
        self._turns = turns
        self._reads_tools = False

    @property
    def row(self) -> Mapping[str, Any]:
        """The dataset's row; empty without a dataset."""
        return self._row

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
        prompt = prompt_of(self.input)
        if prompt.files:
            raise ValueError("the row's messages hold files, which texts would lose. Use this dataset in a YAML eval")
        return prompt.messages

    @property
    def reply(self) -> str:
        turn = self._last_turn()
        if turn.reply_unread:
            raise ValueError(_UNREAD)
        return turn.reply

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """The calls of the last turn, each with `name`, `arguments` and `result`."""
        turn = self._last_turn()
        self._reads_tools = True
        if turn.tool_calls is None:
            raise ValueError(turn.trace_gap or "this target does not report tool calls")
        if any(one.trace and one.trace.stray_calls for one in self._turns):
            raise ValueError("tool calls came in no turn's trace, and may be this case's")
        return turn.tool_calls

    @property
    def context(self) -> Any:
        """What the agent retrieved for the last turn."""
        turn = self._last_turn()
        if turn.context is None:
            raise ValueError(turn.trace_gap or "this target reported no context")
        return turn.context

    @property
    def message(self) -> str:
        """The user's message in the last turn."""
        return self._last_turn().message

    def _column(self, *names: str) -> Any:
        """The cell of the first of these columns that the row has."""
        for name in names:
            if name in self.row:
                return self.row[name]
        return None

    def _require_turn(self) -> None:
        if not self._turns:
            raise ValueError("nothing has been sent yet. Start with `await t.send(...)`")

    def _last_turn(self) -> Turn:
        self._require_turn()
        return self._turns[-1]
