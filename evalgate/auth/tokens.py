"""A token that is renewed before it expires, and when a server refuses it."""

import asyncio
import base64
import json
import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from evalgate.auth import sources
from evalgate.auth.config import AuthConfig
from evalgate.config.runtime import Runtime

RENEWED_EARLY_S = 300


class RenewingTokens:
    def __init__(self, fetch: Callable[[], Awaitable[sources.Grant]], hide: Callable[[str], None]) -> None:
        self._fetch = fetch
        self._hide = hide
        self._token = ""
        self._renew_at = -math.inf
        self._one_at_a_time = asyncio.Lock()

    async def token(self) -> str:
        async with self._one_at_a_time:
            if time.time() >= self._renew_at:
                await self._renew()
            return self._token

    async def _renew(self) -> None:
        asked_at = time.time()
        token, lifetime_s = await self._fetch()
        self._hide(token)
        if not re.fullmatch(r"[\x21-\x7e]+", token):
            raise sources.refusal("what it gave is not one token")
        if not lifetime_s:
            lifetime_s = _expiry_in(token) - asked_at
        self._token = token
        self._renew_at = asked_at + max(lifetime_s / 2, lifetime_s - RENEWED_EARLY_S)

    def expire(self, token: str) -> None:
        if token == self._token:  # otherwise another request has renewed it already
            self._renew_at = -math.inf


def _expiry_in(token: str) -> float:
    """When a JWT says that it expires. Few other tokens tell, so they count as never expiring."""
    with suppress(ValueError, LookupError, TypeError):
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return math.inf


def tokens_for(auth: AuthConfig | None, runtime: Runtime) -> RenewingTokens | None:
    if auth is None:
        return None
    return RenewingTokens(partial(sources.fetch_grant, auth, runtime), runtime.machine.console.hide)
