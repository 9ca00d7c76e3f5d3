"""Checks on the context that an agent retrieved."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.lists import list_in
from evalgate.base.records import Turn
from evalgate.checks.check import TAKES_LIST, Check, Finding, Subject, Ungradable, as_list, local_check, quoted

_MOST_SHOWN = 10


def context_in(turns: Sequence[Turn]) -> list[Any]:
    """The context of each turn that reported one. A context that is an empty list says that nothing was found."""
    reported = [_parsed_context(turn.context) for turn in turns if turn.context is not None]
    if not reported:
        raise Ungradable("the target reported no context. Set its `context`, or have the function return one")
    return reported


def parsed(value: Any) -> Any:
    """Reads JSON that stands in a text, as in a spreadsheet's cell or a tool's result. Other values are unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(value)
    return value


def _parsed_context(context: Any) -> Any:
    if isinstance(context, str) and (items := list_in(context)) is not None:
        return items
    return parsed(context)


def _refuse_if_inside(context: str, wanted: Sequence[str]) -> None:
    """A ban must not pass because a list, written in a way that is not read, was taken for one item."""
    for name in wanted:
        if name.strip() != context.strip() and re.search(rf"(?<![\w-]){re.escape(name.strip())}(?![\w-])", context):
            raise Ungradable('the context is one text with that name inside it. Give it as a list, such as ["a", "b"]')


def _id_of(item: Any) -> str:
    if isinstance(item, list) or (isinstance(item, dict) and item.get("id") is None):
        raise Ungradable(
            "an item of the context has no `id`. Point the target's `context` at the documents or their ids"
        )
    if isinstance(item, dict):
        return as_text(item["id"]).strip()
    return as_text(item).strip()


@local_check(lambda check: f"to retrieve {quoted(*check.expected)}", scale="share", **TAKES_LIST)
def retrieved(check: Check, subject: Subject) -> Finding:
    """These are among the items of the retrieved context, or their ids."""
    items = []
    for context in context_in(subject.turns):
        if isinstance(context, str) and (check.spec.negate or check.spec.at_most is not None):
            _refuse_if_inside(context, check.expected)
        items += as_list(context)
    ids = list(dict.fromkeys(_id_of(item) for item in items))
    absent = [wanted for wanted in check.expected if wanted.strip() not in ids]
    share = 1 - len(absent) / len(check.expected)
    actual = quoted(*ids[:_MOST_SHOWN]) or "nothing"
    reason = f"missing {quoted(*absent)}" if absent else None
    return Finding(not absent, measure=share, score=share, actual=actual, reason=reason)
