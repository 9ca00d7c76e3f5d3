"""Marks the words in which two texts differ."""

import re
from difflib import SequenceMatcher

from markupsafe import Markup

from evalgate.base.text import shared_start

_WORD = re.compile(r"[0-9A-Za-zÀ-ɏ]+\s*|\S\s*|\s+")  # scripts without spaces go by the character
_MOST_WORDS = 300  # matching is quadratic, so a longer stretch is marked whole


def marked(before: str, now: str) -> tuple[Markup, Markup]:
    old, new = _WORD.findall(before), _WORD.findall(now)
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    inner = old[start : len(old) - end], new[start : len(new) - end]
    blocks = SequenceMatcher(None, *inner).get_matching_blocks()[:-1] if max(map(len, inner)) <= _MOST_WORDS else []
    return (
        _wrapped(old, "del", [(0, start), *((start + each.a, each.size) for each in blocks), (len(old) - end, end)]),
        _wrapped(new, "ins", [(0, start), *((start + each.b, each.size) for each in blocks), (len(new) - end, end)]),
    )


def _wrapped(words: list[str], tag: str, shared: list[tuple[int, int]]) -> Markup:
    """`shared` has the start and length of each stretch that stays unmarked."""
    parts, done = [], 0
    for start, length in shared:
        if changed := "".join(words[done:start]):
            parts.append(Markup(f"<{tag}>{{}}</{tag}>{{}}").format(changed.rstrip(), changed[len(changed.rstrip()) :]))
        parts.append(Markup.escape("".join(words[start : start + length])))
        done = start + length
    return Markup().join(parts)
