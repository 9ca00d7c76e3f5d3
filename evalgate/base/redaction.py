"""Keeps secrets out of all that is written or printed."""

import base64
import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

MASK = "***"
# A shorter value guards nothing, and hiding it would shred every reply that holds a "1" or an "en".
SHORTEST_SECRET = 4
_PIECE = 6
_CUT_END = 10  # longer than the prefixes that all of a provider's keys share
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "+": "plus", "/": "sol", "=": "equals"}


class Redactor:
    def __init__(self) -> None:
        self._forms: dict[str, str] = {}  # each with the longest part of it that no encoder escapes

    def __bool__(self) -> bool:
        return bool(self._forms)

    def add(self, secret: str) -> None:
        """Hide `secret` from now on, also in the encodings in which servers echo it."""
        secret = secret.strip()
        if len(secret) < SHORTEST_SECRET or secret in self._forms:
            return
        forms = {form: _longest_word(form) for form in (secret, unquote(secret), *_in_base64(secret))}
        self._forms = self._forms | forms  # a new one, since another thread may be reading the old
        # "Bearer abc" in one variable is echoed as "abc".
        if credential := re.fullmatch(r"(?:Bearer|Basic|Token)(?: |%20)+(\S+)", secret, re.IGNORECASE):
            self.add(credential[1])

    def add_credentials_in(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.username or parts.password:
            self.add(parts.password or parts.username or "")
            self.add(f"{unquote(parts.username or '')}:{unquote(parts.password or '')}")

    def text(self, text: str) -> str:
        # A job has many secrets and a text hardly any, so a plain search picks those that are worth a pattern.
        suspects = [form for form, word in self._forms.items() if word in text]
        if suspects:
            text = _pattern_for(tuple(suspects)).sub(MASK, text)
        if "..." in text or "…" in text:
            for form in self._forms:
                text = _without_cut_ends(text, form)
        return text

    def pieces(self, text: str) -> str:
        """For a text that was cut out of one with a secret, and so may hold only a part of it."""
        secret_pieces = set()
        for form in self._forms:
            for start in range(len(form)):
                secret_pieces.add(form[start : start + _PIECE])
        hidden: set[int] = set()
        for start in range(len(text) - _PIECE + 1):
            if text[start : start + _PIECE] in secret_pieces:
                hidden.update(range(start, start + _PIECE))
        shown = []
        for position, character in enumerate(text):
            if position not in hidden:
                shown.append(character)
            elif position - 1 not in hidden:
                shown.append(MASK)
        return "".join(shown)

    def value(self, value: Any) -> Any:
        """Redact the texts, keys and numbers of a JSON value."""
        if not self._forms or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self.text(str(key)): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if str(value) in self._forms:
            return MASK
        return value


def _without_cut_ends(text: str, secret: str) -> str:
    """pydantic and others show a long value as its start, an ellipsis and its end."""
    start, end = secret[:_CUT_END], secret[-_CUT_END:]
    if start in text:
        before_cut = rf"{re.escape(start)}\S{{0,200}}?(?=\.\.\.|…)"
        text = re.sub(before_cut, lambda found: MASK if secret.startswith(found[0]) else found[0], text)
    if end in text:
        after_cut = rf"(?:(?<=\.\.\.)|(?<=…))\S{{0,200}}?{re.escape(end)}"
        text = re.sub(after_cut, lambda found: MASK if secret.endswith(found[0]) else found[0], text)
    return text


def _longest_word(text: str) -> str:
    return max(re.split("[^A-Za-z0-9]+", text), key=len)


@lru_cache(maxsize=64)
def _pattern_for(forms: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(forms, key=len, reverse=True)
    return re.compile("|".join(map(_in_any_spelling, longest_first)))


def _in_any_spelling(text: str) -> str:
    return "".join(map(_spellings, text))


@cache
def _spellings(character: str) -> str:
    """A pattern for one character, however JSON, a URL or HTML escapes it. Encoders differ in which ones they do."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        f"&(?:amp;)?(?:#0*{ord(character)}|#x0*{ord(character):x}|{_ENTITIES.get(character, '#')});",
    ]
    written = {character, json.dumps(character)[1:-1], f"\\{character}"}
    if character == " ":
        written.add("+")
    return f"(?:(?i:{'|'.join(escapes)})|{'|'.join(map(re.escape, sorted(written, key=len, reverse=True)))})"


def _in_base64(secret: str) -> Iterator[str]:
    """Alone, and at each of the three offsets that it can have in a longer text, such as "Bearer KEY"."""
    data = secret.encode(errors="replace")
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode().rstrip("=")
        for offset in range(3):
            # Without the characters that its neighbours have a part in.
            start, end = (offset * 4 + 2) // 3, (offset + len(data)) * 4 // 3
            encoded = encode(bytes(offset) + data).decode()[start:end]
            if len(encoded) >= 8:
                yield encoded
