"""A transport for httpx that keeps one HTTP/1.1 connection alive. The protocol is h11's, as in httpx's own.

httpx's own gives way to all other tasks several times in each request. With many requests in flight that nearly doubles
a run's processor time, and the wait is measured as the agent's latency.
"""

import asyncio
import selectors
import ssl
import time
from collections.abc import AsyncIterator
from typing import cast

import h11
import httpx2

IDLE_S = 4  # many servers close a connection that is idle for five seconds
_LONGEST_HEAD = 100 * 1024
_NEXT_ADDRESS_S = 0.25  # for a name with several addresses, as RFC 8305 advises
_PORTS = {"http": 80, "https": 443}


class Connection(httpx2.AsyncBaseTransport):
    """For one request at a time."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._socket: _Socket | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not (self._socket and self._socket.is_ready_for(request.url)):
            await self.aclose()
            self._socket = await self._connect(request.url)
        socket = self._socket
        try:
            socket.send(request, await request.aread())
            head = await socket.reply_head()
        except BaseException:  # also a time limit, which must end the request in flight
            socket.close()
            raise
        return httpx2.Response(head.status_code, headers=head.headers.raw_items(), stream=_Body(socket))

    async def _connect(self, url: httpx2.URL) -> "_Socket":
        if url.scheme not in _PORTS:
            raise httpx2.UnsupportedProtocol("the address starts with neither http:// nor https://")
        try:
            _, socket = await asyncio.get_running_loop().create_connection(
                lambda: _Socket(url.origin),
                url.raw_host.decode(),
                url.port or _PORTS[url.scheme],
                ssl=self._tls if url.scheme == "https" else None,
                happy_eyeballs_delay=_NEXT_ADDRESS_S,
            )
        except (OSError, UnicodeError) as error:
            raise httpx2.ConnectError(str(error)) from error
        return socket

    async def aclose(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


class _Socket(asyncio.Protocol):
    def __init__(self, origin: httpx2.Origin) -> None:
        self._origin = origin
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LONGEST_HEAD)
        self._has_news = asyncio.Event()
        self._error: Exception | None = None
        self._reusable_until = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._has_news.is_set():  # nobody is reading, and the server might never stop
            self._transport.pause_reading()
        self._http.receive_data(data)
        self._has_news.set()

    def eof_received(self) -> None:
        self._http.receive_data(b"")
        self._has_news.set()

    def connection_lost(self, error: Exception | None) -> None:
        if error:  # a reset must not pass for the end of a reply that has no length
            self._error = error
            self._has_news.set()
        else:
            self.eof_received()

    def is_ready_for(self, url: httpx2.URL) -> bool:
        """What came since the last reply, such as a 408 or a stray line break, would be read as the next one."""
        unread, has_ended = self._http.trailing_data
        if unread or has_ended or self._error or url.origin != self._origin or time.monotonic() > self._reusable_until:
            return False
        with selectors.DefaultSelector() as selector:  # an eval that blocks keeps the event loop from looking
            selector.register(self._transport.get_extra_info("socket"), selectors.EVENT_READ)
            return not selector.select(timeout=0)

    def send(self, request: httpx2.Request, body: bytes) -> None:
        self._reusable_until = 0
        try:
            head = h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw)
            pieces = [self._http.send(head), self._http.send(h11.Data(body)), self._http.send(h11.EndOfMessage())]
        except h11.LocalProtocolError as error:
            raise httpx2.LocalProtocolError(str(error)) from error
        self._transport.write(b"".join(pieces))

    async def reply_head(self) -> h11.Response:
        event = await self.next_event()
        while isinstance(event, h11.InformationalResponse):
            event = await self.next_event()
        if not isinstance(event, h11.Response):
            raise httpx2.RemoteProtocolError("the server switched to another protocol")
        return event

    async def next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                if self._error:
                    raise httpx2.ReadError(str(self._error)) from self._error
                self._has_news.clear()
                self._transport.resume_reading()
                await self._has_news.wait()
        except h11.RemoteProtocolError as error:
            if self._http.trailing_data == (b"", True):
                raise httpx2.RemoteProtocolError("the server closed the connection") from error
            raise httpx2.RemoteProtocolError(str(error)) from error
        return event

    def end_request(self) -> None:
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            self._reusable_until = time.monotonic() + IDLE_S
        else:
            self.close()

    def close(self) -> None:
        self._transport.abort()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, socket: _Socket) -> None:
        self._socket = socket

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._socket.next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._socket.end_request()
