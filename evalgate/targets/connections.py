"""Kept-alive HTTP/1.1 connections for httpx, straight on asyncio.

httpx's own transport yields to the event loop many times in each request. With 64 workers that is a third of a run's
processor time, and the queueing is counted as the agent's latency. The protocol is still h11's, as in httpx.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import h11
import httpx

_IDLE_S = 4.0  # many servers close a connection that is idle for five
_CHUNK_BYTES = 64 * 1024


@dataclass
class _Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    state: h11.Connection = field(default_factory=lambda: h11.Connection(h11.CLIENT, 100 * 1024))
    idle_since: float = 0.0

    @property
    def usable(self) -> bool:
        closed = self.reader.at_eof() or self.writer.is_closing()
        return not closed and time.monotonic() - self.idle_since < _IDLE_S

    def send(self, request: httpx.Request) -> None:
        try:
            head = h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw)
            events = (head, h11.Data(data=request.read()), h11.EndOfMessage())
            self.writer.write(b"".join([self.state.send(event) or b"" for event in events]))
        except h11.LocalProtocolError as error:
            raise httpx.LocalProtocolError(str(error)) from None

    async def next_event(self) -> object:
        try:
            while (event := self.state.next_event()) is h11.NEED_DATA:
                self.state.receive_data(await self.reader.read(_CHUNK_BYTES))
        except h11.RemoteProtocolError as error:
            unanswered = self.reader.at_eof() and self.state.trailing_data == (b"", True)
            raise httpx.RemoteProtocolError("the server closed it" if unanswered else str(error)) from None
        except OSError as error:
            raise httpx.ReadError(str(error)) from error
        return event

    def close(self) -> None:
        self.writer.transport.abort()


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: _Connection, idle: list[_Connection]) -> None:
        self._connection = connection
        self._idle = idle

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._connection.next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        connection, state = self._connection, self._connection.state
        if state.our_state is state.their_state is h11.DONE and not state.trailing_data[0]:
            state.start_next_cycle()
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.close()


class Connections(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._idle: dict[tuple[str, bytes], list[_Connection]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        idle = self._idle.setdefault((request.url.scheme, request.url.netloc), [])
        while idle and not idle[-1].usable:
            idle.pop().close()
        connection = idle.pop() if idle else await self._connect(request.url)
        try:
            connection.send(request)
            while not isinstance(head := await connection.next_event(), h11.Response):
                if not isinstance(head, h11.InformationalResponse):
                    raise httpx.RemoteProtocolError("the server closed it")
        except BaseException:  # also a timeout, which must end the request in flight
            connection.close()
            raise
        return httpx.Response(head.status_code, headers=head.headers.raw_items(), stream=_Body(connection, idle))

    async def _connect(self, url: httpx.URL) -> _Connection:
        tls = self._tls if url.scheme == "https" else None
        address = url.raw_host.decode(), url.port or (443 if tls else 80)
        try:
            streams = await asyncio.open_connection(*address, ssl=tls, happy_eyeballs_delay=0.25)
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        return _Connection(*streams)

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
