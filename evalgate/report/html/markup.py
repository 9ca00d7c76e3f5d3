"""Puts untrusted text into the page so that it stays text, and keeps it to a size."""

from collections.abc import Container, Iterable

from markupsafe import Markup, escape

from evalgate.base.records import Disposition
from evalgate.base.text import CODE_SPAN, clip
from evalgate.report.links import case_anchor

WORDS: dict[Disposition, str] = {
    "passed": "passed",
    "behavior_failure": "failed",
    "infrastructure_failure": "could not run",
    "skipped": "skipped",
}
# The class that colours a result, and that the filters pick.
TONES: dict[Disposition, str] = dict(zip(WORDS, ("pass", "fail", "infra", "skip"), strict=True))


def badge(disposition: Disposition, *, quiet: bool = False) -> Markup:
    return Markup(f'<b class="{"skip" if quiet else TONES[disposition]}">{WORDS[disposition].upper()}</b>')


def code(text: str, length: int = 200) -> Markup:
    return Markup(f"<code>{escape(clip(text, length))}</code>")


def aside(text: str | None, length: int = 200) -> Markup:
    """A quieter line under another."""
    return Markup(f"<small>{escape(clip(text, length))}</small>" if text else "")


def labelled(pairs: Iterable[tuple[str, str]]) -> Markup:
    items = "".join(f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in pairs)
    return Markup(items and f"<dl>{items}</dl>")


def prose(text: str, length: int = 2000, cases: Container[str] = ()) -> Markup:
    """One of our messages, which may quote anything. Its `code spans` become code, and links if they name `cases`."""

    def span(text: str) -> Markup:
        return link_within(case_anchor(text), code(text)) if text in cases else code(text, length)

    return Markup().join(span(part) if at % 2 else part for at, part in enumerate(CODE_SPAN.split(clip(text, length))))


def link_within(anchor: str, label: str) -> Markup:
    return Markup('<a href="#{}">{}</a>').format(anchor, label)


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
