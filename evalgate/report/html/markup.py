"""Puts untrusted text into the page so that it stays text, and keeps it to a size."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from evalgate.base.records import Disposition
from evalgate.base.text import clip

# The word on a badge. In lower case it is the class that colours it, and that the filters pick.
WORDS: dict[Disposition, str] = {
    "passed": "PASS",
    "behavior_failure": "FAIL",
    "infrastructure_failure": "INFRA",
    "skipped": "SKIP",
}
_CODE_SPAN = re.compile(r"`([^`]+)`")


def badge(word: str, *, excused: bool = False) -> Markup:
    """For the words of WORDS only."""
    return Markup(f'<b class="{"skip" if excused else word.lower()}">{word}</b>')


def code(text: str, length: int = 200) -> Markup:
    return Markup(f"<code>{escape(clip(text, length))}</code>")


def aside(text: str | None, length: int = 200) -> Markup:
    """A quieter line under another."""
    return Markup(f"<small>{escape(clip(text, length))}</small>" if text else "")


def labelled(pairs: Iterable[tuple[str, str]]) -> Markup:
    items = "".join(f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in pairs)
    return Markup(items and f"<dl>{items}</dl>")


def prose(text: str, length: int = 2000) -> Markup:
    """One of our messages, which may quote anything. Its `code spans` become code."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(clip(text, length)))))


def link(url: str | None, label: str) -> Markup:
    if not url or not url.startswith(("https://", "http://")):
        return escape(label)
    return Markup(f'<a href="{escape(url)}">{escape(label)}</a>')


def excerpt(text: str, length: int) -> str:
    """Both ends of a long text, since an answer often comes last."""
    if len(text) <= length + 100:
        return text
    end = length // 3
    return f"{text[: length - end]}\n[… {len(text) - length:,} characters left out …]\n{text[-end:]}"


def moment(stored: str | None) -> str:
    """A record's time, which is in UTC, to the second."""
    return f"{stored[:19].replace('T', ' ')} UTC" if stored else ""


def size(markup: str) -> int:
    return len(markup.encode(errors="replace"))


def line(text: str, most_bytes: int) -> Markup:
    """The start of a text on one line. Bytes are counted after escaping, which can make five of one."""
    words = " ".join(text[: 2 * most_bytes].split())
    length = most_bytes
    while length > 0:
        written = escape(clip(words, length))
        if size(written) <= most_bytes:
            return written
        length = min(length - 1, length * most_bytes // size(written))
    return Markup()
