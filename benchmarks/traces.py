"""What traces add to a turn's time and to a run's memory. See docs/reference/traces.md.

The agent writes ten spans a turn through OpenTelemetry's SDK, and takes no time of its own.
"""

import argparse
import json
import socket
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import Measured, evalgate, measure, results, write_suite

APP = """\
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from opentelemetry import propagate, trace

tracer = trace.get_tracer("shop")

def chat(messages, part):
    said = {"role": "assistant", "parts": [part]}
    tracer.start_span("chat", attributes={
        "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps(messages), "gen_ai.output.messages": json.dumps([said]),
    }).end()
    messages.append(said)

def answer(message):
    messages = [{"role": "system", "parts": [{"type": "text", "content": "Be brief. " * 400}]}]
    messages.append({"role": "user", "parts": [{"type": "text", "content": message}]})
    with tracer.start_as_current_span("shop", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for page in range(4):
            chat(messages, {"type": "tool_call", "id": f"c{page}", "name": "search", "arguments": {"page": page}})
            tracer.start_span("execute_tool search", attributes={"gen_ai.operation.name": "execute_tool"}).end()
            result = {"type": "tool_call_response", "id": f"c{page}", "response": "A document. " * 80}
            messages.append({"role": "tool", "parts": [result]})
        chat(messages, {"type": "text", "content": message})
    return message.removeprefix("say ")

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        with tracer.start_as_current_span("POST", propagate.extract(self.headers)):
            reply = answer(message)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply.encode())

if __name__ == "__main__":
    if sys.argv[2] == "True":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def run_once(kind: str, python: Path, cases: int, concurrency: int, *, traces: bool) -> Measured:
    checks: list[dict] = [{"contains": "{{ expected }}"}]
    if traces:
        checks += [{"called_tool": "search", "at_least": 4, "at_most": 4}, {"called_tool": "refund", "not": True}]
    config: dict = {"evals": [{"id": "say", "dataset": "rows.jsonl", "assert": checks}], "concurrency": concurrency}
    if kind == "A function":
        config["target"] = {"protocol": "python", "function": "app.py:answer", "interpreter": str(python)}
    else:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        config["target"] = {"protocol": "http", "url": f"http://127.0.0.1:{port}"}
        config["server"] = {"command": f"{python} app.py {port} {traces}"}
    config["target"]["traces"] = traces
    with tempfile.TemporaryDirectory() as name:
        write_suite(folder := Path(name), cases)
        (folder / "app.py").write_text(APP)
        (folder / "evalgate.yml").write_text(json.dumps(config))
        measured = measure(evalgate(), folder)
        if results(folder)["counts"]["passed"] != cases:
            raise SystemExit((folder / "log").read_text()[-2000:])
        return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="one that has OpenTelemetry's SDK and its OTLP exporter for HTTP")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    python = options.python.absolute()
    print("| Agent | Added to a turn | Memory at 200 and 2,000 cases | The same without traces |\n|---|--:|--:|--:|")
    for kind in ("A function", "A server"):
        added = []
        for _ in range(options.rounds):  # one turn at a time, and with all that a run spends only once
            traced, plain = (run_once(kind, python, 100, 1, traces=traces).wall_s for traces in (True, False))
            added.append((traced - plain) / 100)
        peaks = []
        for traces in (True, False):
            small, large = (run_once(kind, python, cases, 4, traces=traces).peak_mb for cases in (200, 2000))
            peaks.append(f"{small:.0f} MB, {large:.0f} MB")
        print(f"| {kind} | {median(added):.3f} s | {' | '.join(peaks)} |", flush=True)


if __name__ == "__main__":
    main()
