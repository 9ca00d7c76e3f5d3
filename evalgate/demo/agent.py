"""Serves the demo shop as OpenAI chat completions: `python -m evalgate.demo.agent [--broken] [--port N]`."""

import argparse
import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from evalgate.demo import shop

CONFIG = Path(__file__).parent / "evalgate.yml"


def _completion(messages: list[dict[str, Any]], *, broken: bool) -> dict[str, Any]:
    questions = [message["content"] for message in messages if message["role"] == "user"]
    answer = shop.answer(questions, broken=broken)
    calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(answer.tool_calls)
    ]
    reply = {"role": "assistant", "content": answer.text, "tool_calls": calls}
    words_read = sum(len(str(message["content"]).split()) for message in messages)
    return {
        "object": "chat.completion",
        "model": "demo-shop",
        "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": words_read, "completion_tokens": len(answer.text.split())},
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    broken = False

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may leave at any time
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        self._send(200, {"status": "ready"})

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._send(200, _completion(request["messages"], broken=self.server.broken))
        except (ValueError, LookupError, TypeError, AttributeError):
            self._send(400, {"error": {"message": "send JSON with `messages`, the last from the user"}})

    def _send(self, status: int, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay out of the gate's own output."""


@contextmanager
def serving(*, broken: bool, port: int = 0) -> Iterator[str]:
    """Serve on loopback for as long as the block lasts, and yield the URL."""
    with _Server(("127.0.0.1", port), _Handler) as server:
        server.broken = broken
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broken", action="store_true")
    parser.add_argument("--port", type=int, default=8000)
    flags = parser.parse_args()
    with serving(broken=flags.broken, port=flags.port) as url:
        print(url, flush=True)
        threading.Event().wait()
