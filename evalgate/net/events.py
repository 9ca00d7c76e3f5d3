"""Splits a stream of bytes into server-sent events, or into lines of JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import parse_json

# Only these end a line. `str.splitlines` would also cut at a U+2028 inside a reply.
_LINE_END = re.compile(rb"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class Event:
    name: str | None
    data: str

    def json(self) -> Any:
        try:
            return parse_json(self.data)
        except ValueError as error:
            raise TryFailed(
                "bad_reply", "the stream holds an event that is not JSON", f"{error}: {self.data}"
            ) from None


class EventParser:
    """Feed it chunks that may be cut anywhere. With `lines`, each line is one event (NDJSON)."""

    def __init__(self, *, lines: bool = False) -> None:
        self._each_line = lines
        self._partial: list[bytes] = []
        self._after_cr = False
        self._name: str | None = None
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if not chunk:
            return
        ended_with_cr, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        *lines, rest = _LINE_END.split(chunk.removeprefix(b"\n") if ended_with_cr else chunk)
        if lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        for line in lines:
            if event := self._take(line.decode("utf-8", "replace").removeprefix("\ufeff")):
                yield event
        self._partial.append(rest)

    def close(self) -> Iterator[Event]:
        """Many servers leave out the last blank line. An event cut in half then fails as bad JSON."""
        # One that has only its name may have lost its data.
        return (event for event in self.feed(b"\n\n\n") if event.data)

    def _take(self, line: str) -> Event | None:
        if self._each_line:
            return Event(None, line) if line.strip() else None
        if not line:
            event = Event(self._name, "\n".join(self._data)) if self._data or self._name else None
            self._name, self._data = None, []
            return event
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        return None
