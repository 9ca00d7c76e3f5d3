"""A target with its URL settled."""

from dataclasses import dataclass
from urllib.parse import urlsplit, urlunsplit

import httpx

from evalgate.model import TargetInfo, digest_of
from evalgate.redact import Redactor
from evalgate.targets import protocols
from evalgate.targets.config import OPERATIONAL, TargetConfig
from evalgate.targets.dialect import Dialect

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
        joined = "/".join([base.path.rstrip("/"), *rest]) + "/" * path.endswith("/")
    return urlunsplit((base.scheme, base.netloc, joined, "&".join(filter(None, [base.query, query])), ""))


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


@dataclass(frozen=True)
class Target:
    name: str
    config: TargetConfig
    holds_secrets: bool = False

    @property
    def dialect(self) -> type[Dialect]:
        return protocols.dialect_of(self.config.protocol)

    @property
    def on_foundry(self) -> bool:
        return self.config.protocol == "foundry"

    @property
    def in_cloud(self) -> bool:
        return self.config.execution == "cloud"

    def changed(self, **settings: object) -> "Target":
        return Target(self.name, self.config.model_copy(update=settings), self.holds_secrets)

    @property
    def endpoint_url(self) -> str:
        url = self.config.url or ""
        return with_path(url, self.dialect.default_path(url) if self.config.path is None else self.config.path)

    @property
    def headers(self) -> dict[str, str]:
        own = self.dialect.key_headers(self.config.api_key) if self.config.api_key else {}
        return own | self.config.headers

    def info(self, redactor: Redactor) -> TargetInfo:
        config = self.config
        location = (config.agent or config.model or "") if self.on_foundry else host_of(config.url or "")
        parts = urlsplit(config.url or "")
        # Without defaults, so that a key added by a later release leaves the digest as it was.
        settings = config.model_dump(exclude=OPERATIONAL, exclude_defaults=True)
        return TargetInfo(
            name=self.name,
            protocol=config.protocol,
            location=redactor.text(location),
            url=None if self.on_foundry else redactor.text(f"{parts.scheme}://{location}{parts.path}"),
            model=redactor.value(config.model),
            digest=digest_of(redactor.value(settings))[:16],
            latency_source="foundry" if self.in_cloud else "client",
        )
