"""A real HTTP server on loopback, answering through a function."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is bytes, text, a JSON value, or an iterator of chunks to stream."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Reset(Exception):
    """Raise it, in a handler or in a stream, to drop the connection."""


def sse(events: Iterable) -> Response:
    """Stream events: raw bytes as they are, text or a JSON value as data, or a pair of name and data."""

    def frame(event):
        if isinstance(event, bytes):
            return event
        name, data = event if isinstance(event, tuple) else (None, event)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        return ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()

    return Response(map(frame, events), headers={"Content-Type": "text/event-stream"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        length = int(self.headers.get("Content-Length") or 0)
        if len(body := self.rfile.read(length)) < length:  # the client died while it sent
            return
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        self.server.requests.append(request)
        try:
            self.write(self.server.answer(request))
        except (Reset, OSError):
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_CONNECT = serve

    def write(self, response):
        body, headers = response.body, dict(response.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        whole = isinstance(body, bytes)
        headers |= {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        if whole:
            self.wfile.write(body)
            return
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Use it in a `with`. `answer(Request) -> Response` runs on a thread for each connection."""

    request_queue_size = 256

    def __init__(self, answer, *, tls=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.answer = answer
        self.requests = []
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
