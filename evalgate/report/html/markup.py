"""Puts untrusted text into the page so that it stays text, and keeps it to a size."""

from collections.abc import Container, Mapping

from markupsafe import Markup, escape

from evalgate.base.records import Disposition
from evalgate.base.text import CODE_SPAN, clip
from evalgate.report.links import case_anchor

DOT = " · "  # between the facts on one line
WORDS: dict[Disposition, str] = {
    "passed": "passed",
    "behavior_failure": "failed",
    "infrastructure_failure": "could not run",
    "skipped": "skipped",
}
# The class that colours a result, and that the filters pick.
TONES: dict[Disposition, str] = {
    "passed": "pass",
    "behavior_failure": "fail",
    "infrastructure_failure": "infra",
    "skipped": "skip",
}


def badge(disposition: Disposition, *, quiet: bool = False) -> Markup:
    tone = "skip" if quiet else TONES[disposition]
    return Markup(f'<b class="{tone}">{WORDS[disposition].upper()}</b>')


def code(text: str, length: int = 200) -> Markup:
    return Markup(f"<code>{escape(clip(text, length))}</code>")


def aside(text: str | None, length: int = 200) -> Markup:
    """A quieter line under another."""
    if not text:
        return Markup()
    return Markup(f"<small>{escape(clip(text, length))}</small>")


def labelled(texts: Mapping[str, str]) -> Markup:
    """A description list of texts, by their labels."""
    if not texts:
        return Markup()
    items = "".join(f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in texts.items())
    return Markup(f"<dl>{items}</dl>")


def prose(text: str, length: int = 2000, cases: Container[str] = ()) -> Markup:
    """One of our messages, which may quote anything. Its `code spans` become code, and links if they name `cases`."""
    written = []
    for index, part in enumerate(CODE_SPAN.split(clip(text, length))):
        is_span = index % 2 == 1
        if not is_span:
            written.append(escape(part))
        elif part in cases:
            written.append(link_within(case_anchor(part), code(part)))
        else:
            written.append(code(part, length))
    return Markup().join(written)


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


def timestamp(stored: str | None) -> str:
    """A record's time, which is in UTC, to the second."""
    if not stored:
        return ""
    return f"{stored[:19].replace('T', ' ')} UTC"


def size(markup: str) -> int:
    """How many bytes it takes in the page."""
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
