"""Puts untrusted text into GitHub's Markdown so that it stays text: no markup, no link, no mention."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from evalgate.base.text import CODE_SPAN, clip

_BREAK = "\u200b"  # GitHub finds mentions after it renders, so a backslash would not stop them
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|!$|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^[0-9]+(?=[.)](?: |$))")
_AUTOLINK = re.compile(r"@|#|:(?=//)|www(?=\.)|\bGH(?=-[0-9])", re.IGNORECASE)
_ENDS_A_LINK = re.compile(r"[\s()<>\\|`\"']")
_ENTITY_START = re.compile(r"&(?=#?\w+;)")
_LONGEST_PROSE = 1000


class Markdown(str):
    """Text that is already safe to put in a comment."""


def _one_line(text: object) -> str:
    return _UNPRINTABLE.sub("\ufffd", " ".join(str(text).split()))


def code(text: object, length: int = 200) -> Markdown:
    """A code span that is safe in a table's cell."""
    line = clip(_one_line(str(text)[: 50 * length]), length)
    return Markdown(_span(line.replace("|", "\\|")))


def _span(line: str) -> str:
    if not line:
        return "–"
    ticks = "`" * (_longest_ticks(line) + 1)
    if len(ticks) > 1:
        return f"{ticks} {line} {ticks}"
    return f"`{line}`"


def _longest_ticks(text: str) -> int:
    """The length of its longest run of backticks."""
    return max(map(len, re.findall("`+", text)), default=0)


def block(text: object, language: str = "") -> Markdown:
    """A fenced block, to stand on lines of its own."""
    lines = "\n".join(_UNPRINTABLE.sub(" ", line) for line in clip(str(text), 8000).splitlines())
    fence = "`" * max(3, _longest_ticks(lines) + 1)
    return Markdown(f"{fence}{language}\n{lines}\n{fence}")


def prose(text: object, urls: Mapping[str, str] | None = None) -> Markdown:
    """One of our messages, which may quote anything. Its `code spans` stay code, linked if they are in `urls`."""
    urls = urls or {}
    parts = CODE_SPAN.split(clip(_one_line(text), _LONGEST_PROSE))
    written: list[str] = []
    for index, part in enumerate(parts):
        is_span = index % 2 == 1
        if is_span:
            written.append(link(urls.get(part), _span_in_prose(part)))
        elif not part and 0 < index < len(parts) - 1:
            written.append(_BREAK)  # two spans that touch would read as one longer run of backticks
        else:
            written.append(_plain(part))
    return Markdown("".join(written))


def _span_in_prose(text: str) -> Markdown:
    # A pipe in a span needs a backslash in a table, and would show that backslash anywhere else.
    if "|" in text:
        return Markdown(_plain(text))
    return code(text, _LONGEST_PROSE)


def _plain(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text)
    text = _LIST_NUMBER.sub(r"\g<0>\\", text)
    return _AUTOLINK.sub(rf"\g<0>{_BREAK}", text)


def link(url: str | None, label: str) -> Markdown:
    if not url or not url.startswith(("https://", "http://")):
        return escaped(label)
    target = _ENDS_A_LINK.sub(lambda match: quote(match[0]), url)
    target = _ENTITY_START.sub("&amp;", target)  # or it would be read as an entity
    return Markdown(f"[{escaped(label)}]({target})")


def escaped(value: object) -> Markdown:
    """What a template prints is escaped unless a filter has already made it Markdown."""
    if isinstance(value, Markdown):
        return value
    if value is None:
        return Markdown()
    return prose(value)
