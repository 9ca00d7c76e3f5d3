"""Keeps secrets out of all that is written or printed."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

MASK = "***"
# A shorter value guards nothing, and hiding it would shred every reply that holds a "1" or an "en".
SHORTEST_SECRET = 4


class Redactor:
    def __init__(self) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def add(self, secret: str) -> None:
        """Hide `secret` from now on, also in the encodings in which servers echo it."""
        secret = secret.strip()
        if len(secret) < SHORTEST_SECRET or secret in self._forms:
            return
        escaped = json.dumps(secret)[1:-1]
        in_urls = unquote(secret), quote(secret), quote(secret, safe=""), quote_plus(secret)
        in_base64 = base64.b64encode(secret.encode(errors="replace")).decode().rstrip("=")
        self._forms |= {secret, escaped, escaped.replace("/", "\\/"), *in_urls, in_base64}
        # "Bearer abc" in one variable is echoed as "abc".
        if credential := re.fullmatch(r"(?:Bearer|Basic|Token) +(\S+)", secret, re.IGNORECASE):
            self.add(credential[1])
        longest_first = sorted(self._forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def add_credentials_in(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.username or parts.password:
            self.add(parts.password or parts.username or "")
            self.add(f"{unquote(parts.username or '')}:{unquote(parts.password or '')}")

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def value(self, value: Any) -> Any:
        """Redact the texts, keys and numbers of a JSON value."""
        if self._pattern is None or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self.text(str(key)): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if str(value) in self._forms else value
