"""URLs as users write them."""

from urllib.parse import urlsplit, urlunsplit

import httpx

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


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


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def is_loopback(url: str | None) -> bool:
    return urlsplit(url or "").hostname in LOOPBACK
