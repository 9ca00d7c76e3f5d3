"""A request as it is sent, and its reply as it arrives: in bytes, as server-sent events or as lines of JSON."""

import base64
import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import field
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import urlencode

import httpx2

from evalgate.base import limits
from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, parse_json
from evalgate.version import __version__

# Only these end a line. `str.splitlines` would also cut at a U+2028 inside a reply.
_LINE_END = re.compile(rb"\r\n|\r|\n")
_MULTIPART = "multipart/form-data"
FORMS = ("application/x-www-form-urlencoded", _MULTIPART)
_DEFAULTS = {"User-Agent": f"evalgate/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}


@frozen(slots=True)
class Request:
    body: Any = None
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] | None = None
    typed: bool = field(default=False, kw_only=True)  # the body follows a configured Content-Type; otherwise it is JSON
    path: str | None = None  # relative to the endpoint's URL, as a link in a page would be


class Reply:
    def __init__(self, response: httpx2.Response, sent_at: float, *, redirected: bool) -> None:
        self.redirected = redirected
        self.response = response
        self.sent_at = sent_at
        self.media_type = media_type(response.headers.get("content-type", ""))

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        # One layer of gzip grows a chunk at most a thousandfold; other codings have no such bound.
        coding = self.response.headers.get("content-encoding", "identity").lower()
        if coding not in ("identity", "gzip", "deflate"):
            raise AttemptFailed("bad_reply", "the reply is in a content encoding that was not asked for", coding)
        size = 0
        async for chunk in self.response.aiter_bytes():
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                raise AttemptFailed(
                    "bad_reply", f"the reply is above the limit of {limits.REPLY_BYTES // limits.MIB} MiB"
                )
            yield chunk

    async def text(self) -> str:
        content = b"".join([chunk async for chunk in self.chunks()])
        return content.decode(self.response.encoding or "utf-8", "replace")


@frozen(slots=True)
class Event:
    name: str | None
    data: str

    def json(self) -> Any:
        try:
            return parse_json(self.data)
        except ValueError as error:
            detail = f"{error}: {self.data}"
            raise AttemptFailed("bad_reply", "the stream holds an event that is not JSON", detail) from None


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
        if self._after_cr:  # a CRLF was cut in two
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = _LINE_END.split(chunk)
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
            event = None
            if self._data or self._name:
                event = Event(self._name, "\n".join(self._data))
            self._name, self._data = None, []
            return event
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        return None


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def encoded(request: Request, url: httpx2.URL, configured: Mapping[str, str]) -> httpx2.Request:
    headers = _merged_headers(request.headers, configured)
    if request.body is None:
        return httpx2.Request(request.method, url, headers=list(headers.values()))
    _, content_type = headers.pop("content-type", ("", "application/json"))
    kind = media_type(content_type)
    if "json" in kind:
        content = json.dumps(request.body, default=str)
    elif not request.typed:
        content = json.dumps(request.body, default=str)
        content_type = "application/json"
    elif kind == _MULTIPART and isinstance(request.body, dict):  # httpx names the boundary
        parts = [(key, _form_part(item)) for key, item in _form_fields(request.body)]
        return httpx2.Request(request.method, url, headers=list(headers.values()), files=parts)
    elif kind in FORMS and isinstance(request.body, dict):
        content = urlencode([(key, _as_bytes(item)) for key, item in _form_fields(request.body)])
    else:
        content = as_text(request.body)
    headers["content-type"] = "Content-Type", content_type
    return httpx2.Request(request.method, url, headers=list(headers.values()), content=content.encode(errors="replace"))


def _merged_headers(protocols: Mapping[str, str], configured: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """By lower-case name. Configured ones outrank a protocol's, but for framing, `Accept` and `traceparent`."""
    headers = {}
    for name, value in (*_DEFAULTS.items(), *protocols.items(), *configured.items()):
        headers[name.lower()] = name, value
    for name, value in protocols.items():
        if name.lower() in ("accept", "traceparent"):
            headers[name.lower()] = name, value
    headers.pop("content-length", None)
    headers.pop("transfer-encoding", None)
    return headers


def _form_fields(body: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A list is one field for each item."""
    fields = []
    for key, value in body.items():
        items = value if isinstance(value, list) else [value]
        for item in items:
            if item is not None:
                fields.append((key, item))
    return fields


def _form_part(item: Any) -> tuple[str | None, bytes, str | None]:
    """Its file name, content and media type. One of a template's `files` is an upload."""
    if isinstance(item, dict) and item.keys() == {"name", "media_type", "base64"}:
        return item["name"], base64.b64decode(item["base64"]), item["media_type"]
    return None, _as_bytes(item), None


def _as_bytes(item: Any) -> bytes:
    return as_text(item).encode(errors="replace")


def add_cookies(outgoing: httpx2.Request, jar: CookieJar | None, configured: str | None) -> None:
    """A configured `Cookie` header would otherwise keep the conversation's own cookies from being sent."""
    outgoing.headers.pop("cookie", None)
    if jar:
        httpx2.Cookies(jar).set_cookie_header(outgoing)
    if not configured:
        return
    by_name = {}
    for pair in f"{configured};{outgoing.headers.get('cookie', '')}".split(";"):
        if cookie := pair.strip():
            by_name[cookie.partition("=")[0]] = cookie
    outgoing.headers["Cookie"] = "; ".join(by_name.values())
