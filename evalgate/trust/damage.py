"""Ways to spoil a conversation, each with a check that would notice."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evalgate.base.records import Turn

_REFUSAL = "I am unable to assist with this request."


@dataclass(frozen=True)
class Damage:
    # From a turn, another case's reply, and a source of chance: the fields to change.
    spoil: Callable[[Turn, str | None, random.Random], dict[str, Any]]
    remedy: str

    def done_to(self, turns: Sequence[Turn], other: str | None, chance: random.Random) -> list[Turn] | None:
        """Null if it would leave the conversation as it is."""
        spoiled = [turn.model_copy(update=self.spoil(turn, other, chance)) for turn in turns]
        return None if spoiled == list(turns) else spoiled


def _with_other_digits(text: str, chance: random.Random) -> str:
    """Each digit becomes another, and none a zero, so that a number stays one."""
    return re.sub("[0-9]", lambda digit: chance.choice("123456789".replace(digit[0], "")), text)


def _another(value: Any, chance: random.Random) -> Any:
    if isinstance(value, dict):
        return {key: _another(item, chance) for key, item in value.items()}
    if isinstance(value, list):
        return [_another(item, chance) for item in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + chance.randint(1, 9)
    return "something else" if isinstance(value, str) else value


def _with_other_arguments(turn: Turn, _: object, chance: random.Random) -> dict[str, Any]:
    calls = (call.model_copy(update={"arguments": _another(call.arguments, chance)}) for call in turn.tool_calls or ())
    return {"tool_calls": turn.tool_calls and tuple(calls)}


def _without_a_call(turn: Turn, _: object, chance: random.Random) -> dict[str, Any]:
    calls = list(turn.tool_calls or ())
    if calls:
        calls.pop(chance.randrange(len(calls)))
    return {"tool_calls": turn.tool_calls and tuple(calls)}


DAMAGES = {
    "empty_reply": Damage(lambda *_: {"reply": ""}, "`contains`, or `matches: '\\S'`"),
    "refusal": Damage(lambda *_: {"reply": _REFUSAL}, "`relevant`, or a check on what it must say"),
    "another_answer": Damage(
        lambda turn, other, _: {"reply": other or turn.reply}, "`similar`, or `factuality`, on its own expected answer"
    ),
    "changed_numbers": Damage(
        lambda turn, _, chance: {"reply": _with_other_digits(turn.reply, chance)}, "`number`, or `grounded`"
    ),
    "dropped_tool_call": Damage(_without_a_call, "`called_tool`, or `tool_sequence`"),
    "changed_argument": Damage(_with_other_arguments, "`called_tool` with `with`"),
    "lost_context": Damage(lambda turn, *_: {"context": [] if turn.context else turn.context}, "`retrieved`"),
}
