"""Checks on the context that an agent retrieved."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import Turn
from evalgate.checks.check import TAKES_LIST, Check, Finding, Subject, Ungradable, local_check, quoted

_MOST_SHOWN = 10


def context_in(turns: Sequence[Turn]) -> list[Any]:
    """One for each turn that reported it, where an empty list says that nothing was found."""
    if not (reported := [parsed(turn.context) for turn in turns if turn.context is not None]):
        raise Ungradable("the target reported no context. Set its `context`, or have the function return one")
    return reported


def parsed(value: Any) -> Any:
    """A spreadsheet's cell, or a tool's result, holds JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(value)
    return value


def _id_of(item: Any) -> str:
    if isinstance(item, list) or (isinstance(item, dict) and item.get("id") is None):
        raise Ungradable(
            "an item of the context has no `id`. Point the target's `context` at the documents or their ids"
        )
    return as_text(item["id"] if isinstance(item, dict) else item).strip()


@local_check(lambda check: f"to retrieve {quoted(*check.expected)}", scale="share", **TAKES_LIST)
def retrieved(check: Check, subject: Subject) -> Finding:
    """These are among the items of the retrieved context, or their ids."""
    items = (item for each in context_in(subject.turns) for item in (each if isinstance(each, list) else [each]))
    found = list(dict.fromkeys(map(_id_of, items)))
    absent = [wanted for wanted in check.expected if wanted.strip() not in found]
    share = 1 - len(absent) / len(check.expected)
    reason = f"missing {quoted(*absent)}" if absent else None
    return Finding(not absent, share, share, quoted(*found[:_MOST_SHOWN]) or "nothing", reason)
