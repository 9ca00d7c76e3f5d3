"""Takes OTLP over HTTP, on loopback and for the length of a run."""

import asyncio
import re
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

import h11

from evalgate.base import limits
from evalgate.base.errors import Inconclusive
from evalgate.base.json_values import parse_json
from evalgate.net.messages import media_type
from evalgate.traces.conventions import operation_of
from evalgate.traces.otlp import Span, spans_in_json, spans_in_protobuf
from evalgate.traces.sources import OpenTrace, SpanSource

_HOST = "127.0.0.1"
_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_TRACES = re.compile(r"(?:/turn/([0-9a-f]{32}))?/v1/traces/?")
_BATCH_DELAY_MS = 50
_LAST_BATCH_S = 0.08  # after a reply, by when an app has sent the spans that had ended
_POLL_S = 0.01
_TOO_LARGE = f"an export was above the limit of {limits.EXPORT_BYTES // limits.MIB} MiB"

# Without these, spans lack their content, or some of their attributes, or are not recorded at all.
RECORDING = {
    "OTEL_TRACES_SAMPLER": "always_on",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "10000",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
    "ENABLE_SENSITIVE_DATA": "true",  # Microsoft's Agent Framework
}


class _TooLarge(Exception): ...


class Receiver(SpanSource):
    def __init__(self, timeout_s: float, *, sends_before_reply: bool) -> None:
        """`sends_before_reply`: a function or a command has sent all that it has by the time that it answers."""
        super().__init__(timeout_s, shows_open_spans=sends_before_reply)
        self.url = ""
        self._sends_before_reply = sends_before_reply
        self._has_heard_of_a_turn = False
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.StreamWriter] = set()

    async def listen(self, port: int) -> None:
        """On any free port, for 0."""
        try:
            self._server = await asyncio.start_server(self._serve, _HOST, port)
        except OSError:
            advice = "Stop what listens there, or set `traces: {port: ...}` and have the app export to that"
            raise Inconclusive(f"traces cannot be received, since port {port} is not free", advice) from None
        self.url = f"http://{_HOST}:{self._server.sockets[0].getsockname()[1]}"

    def variables(self, path: str = "") -> dict[str, str]:
        """Those by which a program exports to it."""
        return RECORDING | {
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{self.url}{path}",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{self.url}{path}/v1/traces",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            "OTEL_BSP_SCHEDULE_DELAY": str(_BATCH_DELAY_MS),
        }

    def variables_for(self, trace: OpenTrace) -> Mapping[str, str]:
        """No SDK reads TRACEPARENT by itself, so the turn gets an address of its own."""
        return self.variables(f"/turn/{trace.id}") | dict(super().variables_for(trace))

    async def wait(self, trace: OpenTrace, is_enough: Callable[[], bool], seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        if not self._sends_before_reply:  # a first batch may look whole
            await asyncio.sleep(_LAST_BATCH_S)
        last_read = None
        while time.monotonic() < give_up_at and not trace.loss:
            ended = sum(bool(operation.end_ns) for operation in trace.operations.values())
            if self._sends_before_reply and ended == len(trace.operations):
                return
            if ended != last_read and is_enough():
                return
            last_read = ended
            await asyncio.sleep(_POLL_S)

    def advice(self) -> str | None:
        if self._sends_before_reply:
            return "Have the program start OpenTelemetry's SDK, and shut it down before it exits"
        if self._has_heard_of_a_turn:
            return "Other turns' traces did, so the app may be sampling them"
        if self.has_strays:
            return "Other traces did, so have the app continue the one in the `traceparent` header"
        return "Have the app export OTLP over HTTP to evalgate's receiver or, if it runs elsewhere, set `traces.url`"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        connection = h11.Connection(h11.SERVER)
        try:
            with suppress(OSError, h11.ProtocolError):
                while True:
                    await self._answer(connection, reader, writer)
                    connection.start_next_cycle()  # raises once either side has closed
        finally:
            self._connections.discard(writer)
            writer.close()

    async def _answer(
        self, connection: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        request = await _next_event(connection, reader)
        if not isinstance(request, h11.Request):
            return
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        kind = media_type(headers.get("content-type", ""))
        body = await _read_body(connection, reader)
        status = self._export(request.target.decode(), kind, headers.get("content-encoding"), body)
        content = b"{}" if kind == _JSON else b""
        reply_type = _JSON if kind == _JSON else _PROTOBUF
        reply_headers = [("Content-Type", reply_type), ("Content-Length", str(len(content)))]
        for event in (h11.Response(status_code=status, headers=reply_headers), h11.Data(content), h11.EndOfMessage()):
            writer.write(connection.send(event) or b"")
        await writer.drain()

    def _export(self, path: str, kind: str, coding: str | None, body: bytes | None) -> HTTPStatus:
        route = _TRACES.fullmatch(path)
        if not route:  # an exporter whose metrics and logs are refused fills the app's log
            return HTTPStatus.OK if path.endswith(("/v1/metrics", "/v1/logs")) else HTTPStatus.NOT_FOUND
        if kind not in (_JSON, _PROTOBUF):
            return HTTPStatus.UNSUPPORTED_MEDIA_TYPE
        try:
            spans = _spans_in(body, kind, coding)
        except _TooLarge:
            self.lose(_TOO_LARGE)
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        except (ValueError, zlib.error):
            return HTTPStatus.BAD_REQUEST
        for span in spans:
            if span.trace_id in self.open:
                self._has_heard_of_a_turn = True
            self.take_in(route[1] or span.trace_id, operation_of(span))
        return HTTPStatus.OK

    async def aclose(self) -> None:
        if self._server:
            self._server.close()
        for writer in self._connections:
            writer.transport.abort()
        await asyncio.sleep(0)  # so that each connection's task ends


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(limits.MIB))
    return event


async def _read_body(connection: h11.Connection, reader: asyncio.StreamReader) -> bytes | None:
    """None for one above the limit, which is read to its end so that the sender hears of it."""
    chunks = []
    size = 0
    while isinstance(event := await _next_event(connection, reader), h11.Data):
        size += len(event.data)
        if size <= limits.EXPORT_BYTES:
            chunks.append(event.data)
    if size > limits.EXPORT_BYTES:
        return None
    return b"".join(chunks)


def _spans_in(body: bytes | None, kind: str, coding: str | None) -> list[Span]:
    if body is not None and coding in ("gzip", "deflate"):
        body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, limits.EXPORT_BYTES + 1)
    if body is None or len(body) > limits.EXPORT_BYTES:
        raise _TooLarge
    if kind == _PROTOBUF:
        return spans_in_protobuf(body)
    document = parse_json(body.decode())
    return spans_in_json(document) if document else []
