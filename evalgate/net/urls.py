"""URLs as users write them."""

import re
from urllib.parse import urlsplit, urlunsplit

import httpx

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_WHOLE_BASE = re.compile(r"/v\d\w*(/openai)?$|/serving-endpoints$|/deployments/[^/]+$")


def checked_url(url: str) -> str:
    """Raises ValueError unless this is an absolute HTTP URL."""
    try:
        parsed = httpx.URL(url.strip())
        valid = parsed.scheme in ("http", "https") and parsed.host and 0 <= (urlsplit(url).port or 0) < 65536
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid or any(character.isspace() for character in url.strip().partition("?")[0]):
        shown = url.partition("?")[0].rpartition("@")[2]
        raise ValueError(f"`{shown}` is not a URL. Write it in full, such as https://preview.example.com")
    return url.strip()


def with_path(url: str, path: str) -> str:
    """Add `path` to a URL, less whatever the URL already ends with: `/v1` + `/v1/chat` is `/v1/chat`."""
    base = urlsplit(url)
    path, _, query = path.partition("?")
    have, wanted = ([part for part in each.split("/") if part] for each in (base.path, path))
    overlap = next(size for size in range(len(wanted), -1, -1) if have[len(have) - size :] == wanted[:size])
    joined = base.path
    if rest := wanted[overlap:]:
        joined = "/".join([base.path.rstrip("/"), *rest]) + ("/" if path.endswith("/") else "")
    return urlunsplit((base.scheme, base.netloc, joined, "&".join(filter(None, [base.query, query])), ""))


def openai_urls(base: str, route: str, *, versioned: bool) -> list[str]:
    """Where a route such as `/responses` may be, the likelier first. `versioned` settles a path that does not tell."""
    parts = urlsplit(base)
    path, under_v1, bare = parts.path.rstrip("/"), with_path(base, f"/v1{route}"), with_path(base, route)
    if not path:
        return [under_v1]
    if path.endswith((route, "/v1")):
        return [bare]
    is_whole = _WHOLE_BASE.search(path) or parts.hostname == "models.github.ai"
    return [under_v1, bare] if versioned and not is_whole else [bare, under_v1]


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def is_loopback(url: str | None) -> bool:
    return urlsplit(url or "").hostname in LOOPBACK
