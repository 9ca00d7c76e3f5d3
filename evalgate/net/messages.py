"""A request, and its reply as it arrives: in bytes, or split into server-sent events or lines of JSON."""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from evalgate.base import limits
from evalgate.base.errors import TryFailed
from evalgate.base.json_values import parse_json

# Only these end a line. `str.splitlines` would also cut at a U+2028 inside a reply.
_LINE_END = re.compile(rb"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class Request:
    body: Any = None
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] | None = None
    typed: bool = field(default=False, kw_only=True)  # the body follows a configured Content-Type; otherwise it is JSON
    path: str | None = None  # relative to the endpoint's URL, as a link in a page would be


class Reply:
    def __init__(self, response: httpx.Response, sent_at: float, *, redirected: bool) -> None:
        self.redirected = redirected
        self.response = response
        self.sent_at = sent_at
        self.media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        # One layer of gzip grows a chunk at most a thousandfold; other codings have no such bound.
        coding = self.response.headers.get("content-encoding", "identity").lower()
        if coding not in ("identity", "gzip", "deflate"):
            raise TryFailed("bad_reply", "the reply is in a content encoding that was not asked for", coding)
        size = 0
        async for chunk in self.response.aiter_bytes():
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                raise TryFailed("bad_reply", f"the reply is above the limit of {limits.REPLY_BYTES // limits.MIB} MiB")
            yield chunk

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.chunks()]).decode(self.response.encoding or "utf-8", "replace")


@dataclass(frozen=True, slots=True)
class Event:
    name: str | None
    data: str

    def json(self) -> Any:
        try:
            return parse_json(self.data)
        except ValueError as error:
            detail = f"{error}: {self.data}"
            raise TryFailed("bad_reply", "the stream holds an event that is not JSON", detail) from None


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
