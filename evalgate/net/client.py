"""The one way to an agent, a judge or MLflow over HTTP. Library errors become AttemptFailed here."""

import math
import random
import re
import ssl
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from http import HTTPStatus
from http.cookiejar import CookieJar
from typing import Any, Protocol
from urllib.request import getproxies, proxy_bypass

import httpx2

from evalgate.base.errors import AttemptFailed
from evalgate.base.time_limits import TimeLimit
from evalgate.net import login_walls
from evalgate.net.connection import IDLE_S, Connection
from evalgate.net.failures import (
    BAD_SETTINGS,
    STATUS_ADVICE,
    HttpFailure,
    connection_failure,
    retry_after,
    status_failure,
    unusable_setting,
)
from evalgate.net.messages import Reply, Request, add_cookies, encoded
from evalgate.net.throttle import Throttle
from evalgate.net.urls import is_loopback

_TOO_LARGE = re.compile(r"request too large|tokens must be reduced", re.IGNORECASE)
_MOST_REDIRECTS = 5
_NO_ROUTE = (404, 405)


class _Cookies(httpx2.Cookies):
    def extract_cookies(self, response: httpx2.Response) -> None:
        if "set-cookie" in response.headers:  # finding that there is none takes a twentieth of a request's time
            super().extract_cookies(response)


class _Client(httpx2.AsyncClient):
    cookies: Any = None  # a plain attribute: httpx's property would copy what it is given


class Tokens(Protocol):
    async def token(self) -> str:
        """Asked for each request, since tokens expire."""

    def expire(self, token: str) -> None:
        """A server refused it."""


@dataclass
class HttpClient:
    """For one service. It sets no time limit: that is the attempt's."""

    address: str
    headers: Mapping[str, str] = field(default_factory=dict)
    throttle: Throttle = field(default_factory=lambda: Throttle(None, math.inf))
    tokens: Tokens | None = None
    advice: Mapping[int, str] = field(default_factory=dict)  # by status, where the service calls for its own
    other_addresses: Sequence[str] = ()  # another reading of the user's URL, tried on a 404 until either has answered

    def __post_init__(self) -> None:
        self.url = httpx2.URL(self.address)
        # One for each request in flight: a pool that they all share costs ten times the processor time.
        self._idle: list[_Client] = []
        self._keeps_alive = True

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    @asynccontextmanager
    async def exchange(
        self, request: Request, limit: TimeLimit, cookies: CookieJar | None = None
    ) -> AsyncIterator[Reply]:
        """Send a request, again with a new token or for as long as it is throttled, and yield its successful reply."""
        other_address = self.other_addresses[0] if self.other_addresses and not request.path else None
        not_found: AttemptFailed | None = None  # what the first address answered, once the other is asked
        may_renew_token = True
        while True:
            if not self.throttle.try_enter():
                with limit.paused():
                    await self.throttle.enter()
            try:
                async with self.open(request, cookies) as reply:
                    status = reply.response.status_code
                    if status == HTTPStatus.TOO_MANY_REQUESTS:
                        await self._note_refusal(reply)
                        continue
                    self.throttle.accepted()
                    if status == HTTPStatus.UNAUTHORIZED and self.tokens and may_renew_token:
                        self.tokens.expire(reply.response.request.headers.get("authorization", "").partition(" ")[2])
                        may_renew_token = False
                        continue
                    if status == HTTPStatus.NOT_FOUND and other_address and not not_found:
                        not_found = await status_failure(reply, self.advice)
                        request = replace(request, path=other_address)
                        continue
                    if not_found and status in _NO_ROUTE:
                        raise not_found
                    await self._require_success(reply)
                    if other_address:  # from now on, only the address that answered is asked
                        self.other_addresses = ()
                        if not_found:
                            self.url = httpx2.URL(other_address)
                    yield reply
                    return
            finally:
                self.throttle.leave()

    async def _require_success(self, reply: Reply) -> None:
        if not reply.response.is_success:
            raise await status_failure(reply, self.advice)
        if reply.redirected and reply.media_type == "text/html":
            raise AttemptFailed("protected", login_walls.led_to_page(reply.response))

    @asynccontextmanager
    async def open(self, request: Request, cookies: CookieJar | None = None) -> AsyncIterator[Reply]:
        """Send a request past the throttle and yield its reply, whatever the status. Redirects stay on the origin."""
        outgoing = await self._built(request)
        own_cookies = outgoing.headers.get("cookie")
        add_cookies(outgoing, cookies, own_cookies)
        reused = self._keeps_alive and bool(self._idle)
        client = self._idle.pop() if reused else self._new_client()
        client.cookies = _Cookies(cookies)
        sent_at = time.perf_counter()
        response = None
        try:
            response = await client.send(outgoing, stream=True)
            for _ in range(_MOST_REDIRECTS):
                following = response.next_request
                if following is None or not _may_follow(response, following):
                    break
                await response.aclose()
                add_cookies(following, client.cookies.jar, own_cookies)
                response = await client.send(following, stream=True)
            yield Reply(response, sent_at, redirected=response.request is not outgoing)
        except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
            if reused and response is None and isinstance(error, httpx2.RemoteProtocolError):
                self._keeps_alive = False  # this server may leave stray bytes after every reply
            raise connection_failure(error) from None
        finally:
            if response:
                await response.aclose()
                # Its stream points back at it, and the cycle would hold each turn's whole history for long.
                response.stream = httpx2.ByteStream(b"")
            if self._keeps_alive:
                self._idle.append(client)
            else:
                await client.aclose()

    def _new_client(self) -> _Client:
        try:
            if self._may_use_proxy:  # only httpx's own transport speaks to one
                return _Client(verify=self._tls, timeout=None, limits=httpx2.Limits(keepalive_expiry=IDLE_S))
            return _Client(transport=Connection(self._tls), timeout=None)
        except BAD_SETTINGS as error:
            raise AttemptFailed("connection", unusable_setting(error)) from None

    @cached_property
    def _may_use_proxy(self) -> bool:
        return not is_loopback(self.address) and bool(getproxies())

    @property
    def proxy_variable(self) -> str | None:
        """The one that names this service's proxy, for a message."""
        if not self._may_use_proxy or proxy_bypass(self.url.netloc.decode()):
            return None
        for scheme in (self.url.scheme, "all"):
            if scheme in getproxies():
                return f"{scheme.upper()}_PROXY"
        return None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Loading the root certificates is slow, so plain HTTP gets a context that trusts nobody."""
        if self.url.scheme == "https":
            context = httpx2.create_ssl_context()
            context.set_alpn_protocols(["http/1.1"])
            return context
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def _built(self, request: Request) -> httpx2.Request:
        headers = dict(self.headers)
        if self.tokens:
            headers["Authorization"] = f"Bearer {await self.tokens.token()}"
        url = self.url.join(request.path) if request.path else self.url
        try:
            if request.query:
                url = url.copy_merge_params(request.query)
        except (httpx2.InvalidURL, UnicodeError) as error:
            message = "the message does not fit in a URL; use POST"
            raise AttemptFailed("eval_error", message, str(error), source="eval") from None
        # Not `client.build_request`, which copies the client's headers, cookies and query for each call.
        return encoded(request, url, headers)

    async def _note_refusal(self, reply: Reply) -> None:
        body = await reply.text()
        asked = retry_after(reply.response)
        if _TOO_LARGE.search(body):  # a fault of this one request, which must not slow the others
            raise HttpFailure(reply.response, body, "the request is larger than the quota for a minute. Shorten it")
        if "insufficient_quota" in body:  # OpenAI's 429 for an empty account, which no wait cures
            hopeless: str | None = "says that the quota is used up"
        else:
            wait_s = random.uniform(0.5, 1.5) if asked is None else max(asked, 0.05)
            hopeless = self.throttle.refused(wait_s)
        if hopeless:
            advice = self.advice.get(429, STATUS_ADVICE[429])
            raise AttemptFailed("throttled", f"HTTP 429 {hopeless}; {advice}", body or None)


def _may_follow(response: httpx2.Response, following: httpx2.Request) -> bool:
    same_request = following.method == response.request.method
    stays = login_walls.same_origin(response.url, following.url)
    return same_request and stays and not login_walls.login_wall(response, "")
