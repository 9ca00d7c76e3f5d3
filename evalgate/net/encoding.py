"""A request's body as bytes, and its headers, once the user's own are laid over ours."""

import json
from collections.abc import Mapping
from http.cookiejar import CookieJar
from urllib.parse import urlencode

import httpx

from evalgate.base.json_values import as_text
from evalgate.net.messages import Request
from evalgate.version import __version__

FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_DEFAULTS = {"User-Agent": f"evalgate/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def encoded(request: Request, url: httpx.URL, configured: Mapping[str, str]) -> httpx.Request:
    """Configured headers outrank a protocol's, except those that say how a body is framed or a reply is read."""
    accept = {name: value for name, value in request.headers.items() if name.lower() == "accept"}
    layers = (_DEFAULTS, request.headers, configured, accept)
    headers = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    for name in ("content-length", "transfer-encoding"):
        headers.pop(name, None)
    if request.body is None:
        return httpx.Request(request.method, url, headers=list(headers.values()))
    _, content_type = headers.pop("content-type", ("", "application/json"))
    kind = media_type(content_type)
    if "json" in kind or not request.typed:
        content, content_type = (
            json.dumps(request.body, default=str),
            content_type if "json" in kind else "application/json",
        )
    elif kind in FORMS and isinstance(request.body, dict):
        lists = ((key, value if isinstance(value, list) else [value]) for key, value in request.body.items())
        fields = [(key, _bytes(as_text(item))) for key, items in lists for item in items if item is not None]
        if kind == FORMS[1]:  # httpx names the boundary
            parts = [(key, (None, value)) for key, value in fields]
            return httpx.Request(request.method, url, headers=list(headers.values()), files=parts)
        content = urlencode(fields)
    else:
        content = as_text(request.body)
    typed = [*headers.values(), ("Content-Type", content_type)]
    return httpx.Request(request.method, url, headers=typed, content=_bytes(content))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def add_cookies(outgoing: httpx.Request, jar: CookieJar | None, configured: str | None) -> None:
    """A configured `Cookie` header would otherwise keep the conversation's own cookies from being sent."""
    outgoing.headers.pop("cookie", None)
    if jar:
        httpx.Cookies(jar).set_cookie_header(outgoing)
    if configured:
        pairs = (
            pair.strip() for header in (configured, outgoing.headers.get("cookie", "")) for pair in header.split(";")
        )
        outgoing.headers["Cookie"] = "; ".join({pair.partition("=")[0]: pair for pair in pairs if pair}.values())
