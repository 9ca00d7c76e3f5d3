"""A turn's tool calls, and two attempts' calls lined up with each other."""

import json
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from markupsafe import Markup

from evalgate.base.text import clip
from evalgate.report.arguments import differing_arguments
from evalgate.report.html.differences import mark_differences

_MOST_DIFFERENCES = 5  # on a call's line; all its arguments are below that
_MOST_ALIGNED = 300  # matching is quadratic, so more calls are paired in their order


class Fold(NamedTuple):
    """A tool call or a turn's context, which opens on a click."""

    title: str
    preview: str
    content: Markup
    arguments: Any = None


NO_CALL = Fold(title="", preview="", content=Markup())  # stands opposite a call that only one side made
_Pair = tuple[Fold, Fold]


def aligned(before: Sequence[Fold], now: Sequence[Fold]) -> tuple[list[Fold], list[Fold]]:
    """Two lists of one length, in which a call stands opposite its like, and what differs is marked."""
    pairs = [_marked(old, new) for old, new in _pairs(before, now, by_arguments=True)]
    return [old for old, _ in pairs], [new for _, new in pairs]


def _pairs(before: Sequence[Fold], now: Sequence[Fold], *, by_arguments: bool) -> Iterator[_Pair]:
    """Equal calls are matched first, and between those the calls of one tool."""
    if max(len(before), len(now)) > _MOST_ALIGNED:
        yield from zip_longest(before, now, fillvalue=NO_CALL)
        return

    def likeness(fold: Fold) -> tuple[str, str]:
        return fold.title, json.dumps(fold.arguments, sort_keys=True) if by_arguments else ""

    matcher = SequenceMatcher(None, list(map(likeness, before)), list(map(likeness, now)), autojunk=False)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old = before[old_start:old_end]
        new = now[new_start:new_end]
        if operation == "replace" and by_arguments:
            yield from _pairs(old, new, by_arguments=False)
        else:
            yield from zip_longest(old, new, fillvalue=NO_CALL)


def _marked(before: Fold, now: Fold) -> _Pair:
    old_title, new_title = mark_differences(before.title, now.title)
    if before is NO_CALL:
        return before, now._replace(title=new_title)
    if now is NO_CALL:
        return before._replace(title=old_title), now

    old_preview, new_preview = mark_differences(before.preview, now.preview)
    differences = differing_arguments(before.arguments, now.arguments)
    if differences and before.title == now.title:
        old_preview = _values("del", [(difference.path, difference.before) for difference in differences])
        new_preview = _values("ins", [(difference.path, difference.now) for difference in differences])
    return before._replace(title=old_title, preview=old_preview), now._replace(title=new_title, preview=new_preview)


def _values(tag: str, values: Sequence[tuple[str, str]]) -> Markup:
    """Only the arguments that differ, since the start of all might not reach them."""
    marked = Markup(f"{{}}: <{tag}>{{}}</{tag}>")
    parts = [marked.format(clip(path, 60), clip(value, 120)) for path, value in values[:_MOST_DIFFERENCES]]
    if len(values) > _MOST_DIFFERENCES:
        parts.append(Markup("and {} more").format(len(values) - _MOST_DIFFERENCES))
    return Markup(", ").join(parts)
