"""Puts untrusted text into GitHub's Markdown so that it stays text: no markup, no link, no mention."""

import re
from collections.abc import Mapping

from evalgate.base.text import CODE_SPAN, clip

_BREAK = "\u200b"  # GitHub finds mentions after it renders, so a backslash would not stop them
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|!$|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^[0-9]+(?=[.)](?: |$))")
_AUTOLINK = re.compile(r"@|#|:(?=//)|www(?=\.)|\bGH(?=-[0-9])", re.IGNORECASE)


class Markdown(str):
    """Text that is already safe to put in a comment."""


def _one_line(text: object) -> str:
    return _UNPRINTABLE.sub("\ufffd", " ".join(str(text).split()))


def code(text: object, length: int = 200) -> Markdown:
    """A code span that is safe in a table's cell."""
    return Markdown(_span(clip(_one_line(str(text)[: 50 * length]), length).replace("|", "\\|")))


def _span(line: str) -> str:
    if not line:
        return "–"
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line}`"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def block(text: object, language: str = "") -> Markdown:
    """A fenced block, to stand on lines of its own."""
    lines = "\n".join(_UNPRINTABLE.sub(" ", line) for line in clip(str(text), 8000).splitlines())
    fence = "`" * max(3, _longest_ticks(lines) + 1)
    return Markdown(f"{fence}{language}\n{lines}\n{fence}")


def prose(text: object, urls: Mapping[str, str] | None = None, length: int = 1000) -> Markdown:
    """One of our messages, which may quote anything. Its `code spans` stay code, linked if they are in `urls`."""

    def span(part: str) -> str:
        # A pipe in a span needs a backslash in a table, and would show that backslash anywhere else.
        return link((urls or {}).get(part), Markdown(_plain(part)) if "|" in part else code(part, length))

    parts = CODE_SPAN.split(clip(_one_line(text), length))
    written = (span(part) if at % 2 else _plain(part) for at, part in enumerate(parts))
    # Two spans that touch would read as one longer run of backticks.
    inner = range(1, len(parts) - 1)
    return Markdown("".join(part or (_BREAK if index in inner else "") for index, part in enumerate(written)))


def _plain(text: str) -> str:
    return _AUTOLINK.sub(rf"\g<0>{_BREAK}", _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", text)))


def link(url: str | None, label: str) -> Markdown:
    if not url or not url.startswith(("https://", "http://")):
        return escaped(label)
    target = re.sub(r"[\s()<>\\|`\"']", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), url)
    target = re.sub(r"&(?=#?\w+;)", "&amp;", target)  # or it would be read as an entity
    return Markdown(f"[{escaped(label)}]({target})")


def escaped(value: object) -> Markdown:
    """What a template prints is escaped unless a filter has already made it Markdown."""
    return value if isinstance(value, Markdown) else prose("" if value is None else value)
