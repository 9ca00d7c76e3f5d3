"""The demo agent's mind: a shop assistant that works its answers out by rule, with no model."""

import operator
import re
from dataclasses import dataclass, field
from typing import Any

PRICES = {"tent": 250, "stove": 60, "lantern": 35, "backpack": 120}
BULK_QUANTITY = 10
BULK_DISCOUNT = 0.1
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass(frozen=True)
class Answer:
    text: str
    tool_calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)


def answer(messages: list[str], *, broken: bool) -> Answer:
    """Answer the last of the user's messages. The broken shop forgets its discount and its refund tool."""
    texts = [text.lower() for text in messages]
    *earlier, message = texts
    order = re.search(r"order #?(\d{1,9})", message)
    if order and re.search(r"refund|money back", message):
        if broken:
            return Answer("Please write to our support team about that.")
        return Answer(f"Sorry about that. I have refunded order {order[1]}.", [("refund", {"order": int(order[1])})])
    if "how long" in message and any("order" in text for text in earlier):
        return Answer("A refund takes 5 days to reach your account.")
    if quote := re.search(rf"(\d{{1,6}}) ({'|'.join(PRICES)})", message):
        quantity = int(quote[1])
        total: float = quantity * PRICES[quote[2]]
        if quantity >= BULK_QUANTITY and not broken:
            total *= 1 - BULK_DISCOUNT
        return Answer(f"That comes to ${total:,.2f}.")
    if terms := re.search(r"(\d{1,9}) *([-+*]) *(\d{1,9})", message):
        left, sign, right = terms.groups()
        result = _OPERATIONS[sign](int(left), int(right))
        return Answer(f"It is {result}.")
    names = re.findall(r"my name is (\w+)", " ".join(texts))
    if names and "name" in message:
        return Answer(f"Hello, {names[-1].title()}.")
    return Answer("I can quote prices and refund orders, but I can't help with that.")
