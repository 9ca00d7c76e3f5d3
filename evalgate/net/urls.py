"""URLs as users write them."""

import re
from urllib.parse import urlsplit, urlunsplit

import httpx2

from evalgate.base.text import joined

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_WHOLE_BASE = re.compile(r"/v\d\w*(/openai)?$|/serving-endpoints$|/deployments/[^/]+$")


def checked_url(url: str) -> str:
    """Raises ValueError unless this is an absolute HTTP URL."""
    try:
        parsed = httpx2.URL(url.strip())
        valid = parsed.scheme in ("http", "https") and parsed.host and 0 <= (urlsplit(url).port or 0) < 65536
    except (httpx2.InvalidURL, ValueError):
        valid = False
    if not valid or any(character.isspace() for character in url.strip().partition("?")[0]):
        shown = url.partition("?")[0].rpartition("@")[2]
        raise ValueError(f"`{shown}` is not a URL. Write it in full, such as https://preview.example.com")
    return url.strip()


def with_path(url: str, path: str) -> str:
    """Add `path` to a URL, less whatever the URL already ends with: `/v1` + `/v1/chat` is `/v1/chat`."""
    base = urlsplit(url)
    path, _, query = path.partition("?")
    existing, added = _segments(base.path), _segments(path)
    overlap = len(added)
    while overlap and existing[-overlap:] != added[:overlap]:
        overlap -= 1
    whole_path = base.path
    if added[overlap:]:
        whole_path = "/".join([base.path.rstrip("/"), *added[overlap:]])
        if path.endswith("/"):
            whole_path += "/"
    return urlunsplit((base.scheme, base.netloc, whole_path, joined("&", base.query, query), ""))


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]


def openai_urls(base: str, route: str, *, versioned: bool) -> list[str]:
    """Where a route such as `/responses` may be, the likelier first. `versioned` settles a path that does not tell."""
    parts = urlsplit(base)
    path = parts.path.rstrip("/")
    under_v1, bare = with_path(base, f"/v1{route}"), with_path(base, route)
    if not path:
        return [under_v1]
    if path.endswith((route, "/v1")):
        return [bare]
    is_whole = _WHOLE_BASE.search(path) or parts.hostname == "models.github.ai"
    if versioned and not is_whole:
        return [under_v1, bare]
    return [bare, under_v1]


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def is_loopback(url: str | None) -> bool:
    return urlsplit(url or "").hostname in LOOPBACK
