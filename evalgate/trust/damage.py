"""Ways to spoil a conversation, each with a check that would notice."""

import random
import re
from collections.abc import Callable, Sequence
from typing import Any

from evalgate.base.frozen import frozen
from evalgate.base.records import Turn

_REFUSAL = "I am unable to assist with this request."


@frozen
class Damage:
    spoil: Callable[[Turn, str | None, random.Random], Turn]  # its second argument is another case's reply
    remedy: str  # the checks that would notice

    def apply(self, turns: Sequence[Turn], other_reply: str | None, rng: random.Random) -> list[Turn] | None:
        """The spoiled conversation, or None if this damage leaves it as it is."""
        spoiled = [self.spoil(turn, other_reply, rng) for turn in turns]
        if spoiled == list(turns):
            return None
        return spoiled


def _empty_reply(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    return turn.model_copy(update={"reply": ""})


def _refuse(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    return turn.model_copy(update={"reply": _REFUSAL})


def _swap_reply(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    return turn.model_copy(update={"reply": other_reply or turn.reply})


def _change_numbers(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    def another_digit(digit: re.Match[str]) -> str:
        # Never a zero, so that a number stays a number.
        return rng.choice("123456789".replace(digit[0], ""))

    return turn.model_copy(update={"reply": re.sub("[0-9]", another_digit, turn.reply)})


def _drop_tool_call(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    if not turn.tool_calls:
        return turn
    calls = list(turn.tool_calls)
    calls.pop(rng.randrange(len(calls)))
    return turn.model_copy(update={"tool_calls": tuple(calls)})


def _change_arguments(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    if not turn.tool_calls:
        return turn
    calls = [call.model_copy(update={"arguments": _another_value(call.arguments, rng)}) for call in turn.tool_calls]
    return turn.model_copy(update={"tool_calls": tuple(calls)})


def _another_value(value: Any, rng: random.Random) -> Any:
    """A JSON value of the same shape, with each boolean, number and text changed."""
    if isinstance(value, dict):
        return {key: _another_value(item, rng) for key, item in value.items()}
    if isinstance(value, list):
        return [_another_value(item, rng) for item in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + rng.randint(1, 9)
    if isinstance(value, str):
        return "something else"
    return value


def _lose_context(turn: Turn, other_reply: str | None, rng: random.Random) -> Turn:
    if not turn.context:
        return turn
    return turn.model_copy(update={"context": []})


DAMAGES = {
    "empty_reply": Damage(_empty_reply, "`contains`, or `matches: '\\S'`"),
    "refusal": Damage(_refuse, "`relevant`, or a check on what it must say"),
    "another_answer": Damage(_swap_reply, "`similar`, or `factuality`, on its own expected answer"),
    "changed_numbers": Damage(_change_numbers, "`number`, or `grounded`"),
    "dropped_tool_call": Damage(_drop_tool_call, "`called_tool`, or `tool_sequence`"),
    "changed_argument": Damage(_change_arguments, "`called_tool` with `with`"),
    "lost_context": Damage(_lose_context, "`retrieved`"),
}
