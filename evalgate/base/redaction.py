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
_LONG_PIECE = 8
_LONG_PIECE_OF_WORDS = 16  # a shorter one may be there by chance, as "production" is
_NO_WORD = re.compile(r"[A-Za-z][0-9]|[0-9][A-Za-z]|[a-z][A-Z]|[!#$%&*+^~]")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "+": "plus", "/": "sol", "=": "equals"}


class Redactor:
    def __init__(self) -> None:
        self._forms: dict[str, str] = {}  # each with the longest part of it that no encoder escapes
        self._long_pieces: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._forms)

    def add(self, secret: str) -> None:
        """Hide `secret` from now on, also in the encodings in which servers echo it."""
        secret = secret.strip()
        if len(secret) < SHORTEST_SECRET or secret in self._forms:
            return
        forms = {form: _longest_word(form) for form in (secret, unquote(secret), *_in_base64(secret))}
        self._forms = self._forms | forms  # a new one, since another thread may be reading the old
        for form in forms:
            self._long_pieces.update(_pieces_of(form, _LONG_PIECE))
        # "Bearer abc" in one variable is echoed as "abc".
        if credential := re.fullmatch(r"(?:Bearer|Basic|Token)(?: |%20)+(\S+)", secret, re.IGNORECASE):
            self.add(credential[1])

    def add_credentials_in(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.username or parts.password:
            self.add(parts.password or parts.username or "")
            self.add(f"{unquote(parts.username or '')}:{unquote(parts.password or '')}")

    def text(self, text: str, *, shortest: int = 0) -> str:
        # A job has many secrets and a text hardly any, so a plain search picks those that are worth a pattern.
        candidates = [form for form, word in self._forms.items() if word in text and len(form) >= shortest]
        if candidates:
            text = _pattern_for(tuple(candidates)).sub(MASK, text)
        if "..." in text or "…" in text:
            for form in self._forms:
                text = _without_cut_ends(text, form)
        return text

    def error_text(self, text: str) -> str:
        """For what a tool or the team's code reports, which may have cut a secret anywhere, as a diff does."""
        return self._without_long_pieces(self.text(text))

    def name(self, name: str) -> str:
        """For a name by which checks are matched. It keeps a very short secret, which it holds only by chance."""
        return self._without_long_pieces(self.text(name, shortest=_PIECE))

    def _without_long_pieces(self, text: str) -> str:
        """Hides each piece of a secret that a text would not hold by chance."""
        if not self._long_pieces:
            return text
        telling = []
        for start, end in _spans_of(self._long_pieces, _LONG_PIECE, text):
            if end - start >= _LONG_PIECE_OF_WORDS or _NO_WORD.search(text, start, end):
                telling.append((start, end))
        return _masked(text, telling)

    def pieces(self, text: str) -> str:
        """For a text that was cut out of one with a secret, and so may hold only a part of it."""
        pieces = {piece for form in self._forms for piece in _pieces_of(form, _PIECE)}
        return _masked(text, _spans_of(pieces, _PIECE, text))

    def ends_at(self, cut: re.Pattern[str], text: str) -> str:
        """Hides the start of a secret before each place where the text was cut, and the end of one after it."""
        spans = []
        for found in cut.finditer(text):
            for form in self._forms:
                before = text[max(found.start() - len(form), 0) : found.start()]
                if length := _overlap(before, form):
                    spans.append((found.start() - length, found.start()))
                if length := _overlap(form, text[found.end() : found.end() + len(form)]):
                    spans.append((found.end(), found.end() + length))
        return _masked(text, sorted(spans))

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


def _pieces_of(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))


def _spans_of(pieces: set[str], length: int, text: str) -> list[tuple[int, int]]:
    """Where the text holds these pieces. Those that touch are one span."""
    spans: list[tuple[int, int]] = []
    for start in range(len(text) - length + 1):
        if text[start : start + length] not in pieces:
            continue
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], start + length)
        else:
            spans.append((start, start + length))
    return spans


def _overlap(first: str, second: str) -> int:
    """How much of the first text's end is the second's start. 0 if that is too little to be a secret."""
    if len(second) < SHORTEST_SECRET:
        return 0
    start = first.find(second[:SHORTEST_SECRET])
    while start >= 0:
        if second.startswith(first[start:]):
            return len(first) - start
        start = first.find(second[:SHORTEST_SECRET], start + 1)
    return 0


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    shown = []
    position = 0
    for start, end in spans:
        if start >= position:
            shown.append(text[position:start])
        position = max(position, end)
    return MASK.join([*shown, text[position:]])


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
    """A pattern for one character, however JSON, Python, a URL or HTML escapes it. Encoders differ in which they do."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        rf"\\{{1,4}}(?:x|U0*){ord(character):02x}",
        "".join(rf"\\{{1,4}}x{byte:02x}" for byte in character.encode(errors="replace")),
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
