"""The one way to an agent or judge over HTTP. Library errors become TryFailed here."""

import asyncio
import errno
import json
import random
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib.request import getproxies

import httpx

from evalgate import limits
from evalgate.errors import TryFailed
from evalgate.targets import walls
from evalgate.targets.connections import Connections
from evalgate.targets.throttle import Throttle
from evalgate.version import __version__

_RETRYABLE_STATUS = {408, 409, 425}
_HEADERS = {"User-Agent": f"evalgate/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}
_JSON = {"Content-Type": "application/json"}
_MOST_REDIRECTS = 5
_ADVICE = {
    401: "check the credentials",
    403: "check the credentials",
    404: "check `url` and `path`",
    429: "lower `concurrency` or raise the quota",
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: Mapping[str, str]
    throttle: Throttle
    token: Callable[[], Awaitable[str]] | None = None  # asked for each request, since tokens expire
    advice: Mapping[int, str] = field(default_factory=dict)  # by status, where the service calls for its own

    @cached_property
    def parsed_url(self) -> httpx.URL:
        return httpx.URL(self.url)

    @cached_property
    def proxied(self) -> bool:
        return not getproxies().keys().isdisjoint((self.parsed_url.scheme, "all"))

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Shared by all workers. Loading the root certificates is slow, so plain HTTP gets one that trusts nobody."""
        secure = self.parsed_url.scheme == "https"
        return httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass(frozen=True, slots=True)
class Request:
    body: Any = None
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] | None = None
    path: str | None = None  # relative to the endpoint's URL, as a link in a page would be


class HttpFailure(TryFailed):
    """An error status. `retry_after_s` is what a 503 asked for."""

    def __init__(self, response: httpx.Response, body: str, advice: str | None = None) -> None:
        self.status = response.status_code
        self.retry_after_s = retry_after(response)
        retryable = self.status in _RETRYABLE_STATUS or (self.status >= 500 and self.status != 501)
        status = f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        message = "; ".join(filter(None, [status, advice or _ADVICE.get(self.status)]))
        super().__init__("http_status", message, body or None, retryable=retryable)


def retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("retry-after", "").strip()
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return max(0.0, seconds)


def backoff_s(failures: int) -> float:
    """Full jitter: anywhere from nothing up to a bound that doubles."""
    return random.uniform(0, min(8.0, 0.25 * 2 ** min(failures, 10)))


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


class Wire:
    """One worker's connections. A pool that all workers share costs ten times the processor time."""

    def __init__(self) -> None:
        self._clients: dict[ssl.SSLContext, httpx.AsyncClient] = {}
        self._clocks: list[asyncio.Timeout] = []

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def forget_cookies(self) -> None:
        for client in self._clients.values():
            client.cookies.clear()

    @asynccontextmanager
    async def time_limit(self, seconds: float) -> AsyncIterator[None]:
        """Ends the request in flight when time is up. Time spent waiting for a rate limit does not count."""
        try:
            async with asyncio.timeout(seconds) as clock:
                self._clocks.append(clock)
                try:
                    yield
                finally:
                    self._clocks.remove(clock)
        except TimeoutError:
            if not clock.expired():
                raise
            raise TryFailed("timeout", f"no whole answer within the timeout of {seconds:g} s", retryable=True) from None

    @asynccontextmanager
    async def exchange(self, endpoint: Endpoint, request: Request) -> AsyncIterator[Reply]:
        """Send a request, again for as long as it is throttled, and yield its successful reply."""
        while True:
            if not endpoint.throttle.try_enter():
                await self._wait_for_place(endpoint.throttle)
            try:
                async with self.open(endpoint, request) as reply:
                    if reply.response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                        await _note_refusal(endpoint, reply)
                        continue
                    endpoint.throttle.accepted()
                    if reply.redirected and reply.media_type == "text/html" and reply.response.is_success:
                        raise TryFailed("protected", walls.led_to_page(reply.response))
                    if not reply.response.is_success:
                        raise await _failure(endpoint, reply)
                    yield reply
                    return
            finally:
                endpoint.throttle.leave()

    @asynccontextmanager
    async def open(self, endpoint: Endpoint, request: Request) -> AsyncIterator[Reply]:
        """Send a request and yield its reply, whatever the status. Redirects stay on the origin."""
        client = self._client(endpoint)
        outgoing = await _build(client, endpoint, request)
        sent_at = time.perf_counter()
        try:
            response = await client.send(outgoing, stream=True)
            for _ in range(_MOST_REDIRECTS):
                following = response.next_request
                if following is None or not _may_follow(response, following):
                    break
                await response.aclose()
                response = await client.send(following, stream=True)
            try:
                yield Reply(response, sent_at, redirected=response.url != outgoing.url)
            finally:
                await response.aclose()
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
            raise _connection_failure(error) from None

    def _client(self, endpoint: Endpoint) -> httpx.AsyncClient:
        tls = endpoint.tls
        if tls not in self._clients:
            transport = None if endpoint.proxied else Connections(tls)  # httpx's own knows proxies
            self._clients[tls] = httpx.AsyncClient(verify=tls, timeout=None, transport=transport)
        return self._clients[tls]

    async def _wait_for_place(self, throttle: Throttle) -> None:
        loop = asyncio.get_running_loop()
        left = [(clock, when - loop.time()) for clock in self._clocks if (when := clock.when()) and not clock.expired()]
        for clock, _ in left:
            clock.reschedule(None)
        await throttle.enter()
        for clock, seconds in left:
            clock.reschedule(loop.time() + seconds)


async def _build(client: httpx.AsyncClient, endpoint: Endpoint, request: Request) -> httpx.Request:
    content = None if request.body is None else json.dumps(request.body, default=str).encode()
    layers = (_HEADERS, _JSON if content else {}, request.headers, endpoint.headers)
    headers = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    if endpoint.token:
        headers["authorization"] = ("Authorization", f"Bearer {await endpoint.token()}")
    url = endpoint.parsed_url.join(request.path) if request.path else endpoint.parsed_url
    try:
        url = url.copy_merge_params(request.query) if request.query else url
    except (httpx.InvalidURL, UnicodeError) as error:
        raise TryFailed(
            "eval_error", "the message does not fit in a URL; use POST", str(error), source="eval"
        ) from None
    # Not `client.build_request`, which copies the client's headers, cookies and query for each call.
    return httpx.Request(
        request.method, url, content=content, headers=list(headers.values()), cookies=client.cookies or None
    )


def _may_follow(response: httpx.Response, following: httpx.Request) -> bool:
    same_request = following.method == response.request.method
    return same_request and walls.same_origin(response.url, following.url) and not walls.login_wall(response, "")


async def _note_refusal(endpoint: Endpoint, reply: Reply) -> None:
    body = await reply.text()
    asked = retry_after(reply.response)
    if "insufficient_quota" in body:  # OpenAI's 429 for an empty account, which no wait cures
        hopeless: str | None = "says that the quota is used up"
    else:
        hopeless = endpoint.throttle.refused(random.uniform(0.5, 1.5) if asked is None else max(asked, 0.05))
    if hopeless:
        raise TryFailed("throttled", f"HTTP 429 {hopeless}; {endpoint.advice.get(429, _ADVICE[429])}", body or None)


async def _failure(endpoint: Endpoint, reply: Reply) -> TryFailed:
    body = await reply.text()
    if wall := walls.login_wall(reply.response, body):
        return TryFailed("protected", wall)
    if goal := walls.redirect_of(reply.response):
        where = f"{goal.scheme}://{goal.netloc.decode()}{goal.path}"
        advice = "If that is a login page, send credentials in `target.headers`; if it is the agent, use that URL"
        return TryFailed("protected", f"redirects to {where}, and no request or header follows it there. {advice}")
    return HttpFailure(reply.response, body, endpoint.advice.get(reply.response.status_code))


def _connection_failure(error: Exception) -> TryFailed:
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner
        if f"[Errno {errno.ECONNREFUSED}]" in str(cause):  # for a name with several addresses, only the text tells
            return TryFailed("connection", "the connection was refused", retryable=True)
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "for a private authority, set SSL_CERT_FILE"
            return TryFailed("connection", f"its certificate is not trusted ({cause.verify_message}); {advice}")
    stage = (
        "could not connect" if isinstance(error, httpx.ConnectError) else "the connection broke before the reply ended"
    )
    return TryFailed("connection", stage, str(error) or type(error).__name__, retryable=True)
