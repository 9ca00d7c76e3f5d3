"""Marks the words in which two texts differ."""

import re
from difflib import SequenceMatcher

from markupsafe import Markup, escape

from evalgate.base.text import shared_start

_WORD = re.compile(r"[0-9A-Za-zÀ-ɏ]+\s*|\S\s*|\s+")  # scripts without spaces go by the character
_MOST_WORDS = 300  # matching is quadratic, so a longer stretch is marked whole


def mark_differences(before: str, now: str) -> tuple[Markup, Markup]:
    """Both texts, with <del> around the words that only `before` has and <ins> around those that only `now` has."""
    old = _WORD.findall(before)
    new = _WORD.findall(now)
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    old_middle = old[start : len(old) - end]
    new_middle = new[start : len(new) - end]

    old_shared = [(0, start)]
    new_shared = [(0, start)]
    if max(len(old_middle), len(new_middle)) <= _MOST_WORDS:
        for block in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks()[:-1]:
            old_shared.append((start + block.a, block.size))
            new_shared.append((start + block.b, block.size))
    old_shared.append((len(old) - end, end))
    new_shared.append((len(new) - end, end))
    return _wrap_unshared(old, "del", old_shared), _wrap_unshared(new, "ins", new_shared)


def _wrap_unshared(words: list[str], tag: str, shared: list[tuple[int, int]]) -> Markup:
    """`shared` has the start and length of each stretch that stays unmarked."""
    parts = []
    done = 0
    for start, length in shared:
        if changed := "".join(words[done:start]):
            text = changed.rstrip()
            trailing_space = changed[len(text) :]
            parts.append(Markup(f"<{tag}>{escape(text)}</{tag}>{escape(trailing_space)}"))
        done = start + length
        parts.append(escape("".join(words[start:done])))
    return Markup().join(parts)
