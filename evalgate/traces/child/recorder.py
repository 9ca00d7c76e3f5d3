"""Records the spans of a team's function in its own process, and sends them to the run's receiver.

It runs under their interpreter, from 3.8 on. It imports only the standard library and, once it is used, their SDK.
"""

from __future__ import annotations

import atexit
import importlib.util
import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from http.client import HTTPConnection
from importlib.metadata import distributions
from typing import Any

RECEIVER = "EVALGATE_RECEIVER"
MISSING = "evalgate.missing_packages"
UNTRACED = "evalgate.has_untraced_run"
SCOPE = "evalgate"
SDK = "opentelemetry-sdk"
# By the library that each traces. Frameworks come before the clients that they are built on.
INSTRUMENTORS = {
    "agents": "openinference-instrumentation-openai-agents",
    "langchain_core": "openinference-instrumentation-langchain",
    "llama_index": "openinference-instrumentation-llama-index",
    "openai": "opentelemetry-instrumentation-genai-openai",
    "anthropic": "opentelemetry-instrumentation-genai-anthropic",
}
_SELF_TRACING = ("pydantic_ai", "google.adk", "agent_framework")
# An instrumentor is loaded if its module has one of these in its name. Those for HTTP and databases add nothing.
_FOR_AGENTS = ("openinference", "genai", "openai", "anthropic", "langchain", "llamaindex", "crewai", "bedrock")


class Recorder:
    """Made before the team's code is imported, so that every provider that it makes reports here too."""

    def __init__(self) -> None:
        self._sender = _Sender(os.environ.pop(RECEIVER))
        self._waiter = ThreadPoolExecutor(1)
        self._processor: Any = None
        self._own_provider: Any = None
        self._has_untraced_run = False  # in the latest turn
        with suppress(ImportError):  # `instrument` says so, once it is known what else is needed
            self._processor = _span_processor(self._sender)
            self._join_every_provider()
            _carry_context_into_pools()
            _note_who_starts_threads(self._sender)
            self._sender.workers.watch_hand_overs(self._sender.trace_of_this_work)

    def _join_every_provider(self) -> None:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        create, set_global = TracerProvider.__init__, trace.set_tracer_provider

        @wraps(create)
        def create_and_join(provider: Any, *arguments: Any, **options: Any) -> None:
            create(provider, *arguments, **options)
            provider.add_span_processor(self._processor)

        def set_global_or_forward(provider: Any) -> None:
            """There is only one global provider, so one that the team sets in a first call is fed from ours."""
            if self._own_provider and hasattr(provider, "_active_span_processor"):
                self._own_provider.add_span_processor(provider._active_span_processor)
            else:
                set_global(provider)

        TracerProvider.__init__ = create_and_join
        trace.set_tracer_provider = set_global_or_forward

    def instrument(self) -> None:
        """After the team's code is imported, so that its own set-up comes first."""
        if self._processor is None:
            packages = " ".join([SDK, *_missing_instrumentors()])
            raise ModuleNotFoundError(f"`traces: true` needs packages beside the function: pip install {packages}")
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            raise RuntimeError("`traces: true` cannot work while OTEL_SDK_DISABLED is set. Unset it")
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = TracerProvider()
            trace.set_tracer_provider(provider)
            self._own_provider = provider
        elif hasattr(provider, "add_span_processor"):  # again, since some vendors' providers drop their first ones
            getattr(provider, "_active_span_processor", provider).add_span_processor(self._processor)
        _load_instrumentors()
        self._notice_untraced_runs()

    def _notice_untraced_runs(self) -> None:
        """Of the Agents SDK. To turn its tracing back on would send the run to the team's exporters too."""
        run_config = getattr(sys.modules.get("agents"), "RunConfig", None)
        if run_config is None:
            return

        def read(config: Any) -> Any:
            is_disabled = vars(config).get("tracing_disabled", False)
            if is_disabled:
                self._has_untraced_run = True
            return is_disabled

        run_config.tracing_disabled = property(read, lambda config, value: vars(config).update(tracing_disabled=value))

    @contextmanager
    def turn(self, traceparent: str) -> Iterator[None]:
        """By its end, the receiver has every span that has begun."""
        from opentelemetry import context, trace

        _, trace_id, parent_id, _ = traceparent.split("-")
        own_id = os.urandom(8).hex()
        span = trace.SpanContext(int(trace_id, 16), int(own_id, 16), True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
        token = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(span)))
        started = time.time_ns()
        self._has_untraced_run = False
        self._sender.begin_turn(span, started)
        try:
            yield
        finally:
            context.detach(token)
            root = {
                "traceId": trace_id,
                "spanId": own_id,
                "parentSpanId": parent_id,
                "name": "turn",
                "startTimeUnixNano": started,
                "endTimeUnixNano": time.time_ns(),
                "attributes": _pairs({MISSING: _missing_instrumentors(), UNTRACED: self._has_untraced_run}),
            }
            self._sender.end_turn(_in_scope(SCOPE, root))

    def while_idle(self, event_loop: Any, read: Any) -> Any:
        """What `read` gives. Meanwhile the tasks that a turn left behind go on, as they would in a server."""
        loop = event_loop()
        return loop.run_until_complete(loop.run_in_executor(self._waiter, read))


class _Sender:
    """A thread sends spans as they end, since a process that runs out of time is killed.

    Those of work that outlasts its turn are also sent as they start, so that the run can wait for them.
    """

    def __init__(self, url: str) -> None:
        self._address = url.partition("//")[2]
        self._first_turn_ns: int | None = None
        self._latest_turn: Any = None  # its span's context
        self._answering: int | None = None  # the trace of the turn that is under way
        self._adopted: dict[int, Any] = {}  # by the trace that a thread began, the turn whose work it is
        self.workers = _neighbour("shared_workers").SharedWorkers()
        self._start()
        os.register_at_fork(after_in_child=self._start)  # a fork copies the locks and the socket, but not the thread
        atexit.register(self._send_if_heard)

    def _start(self) -> None:
        self._connection = HTTPConnection(self._address)
        self._open: dict[int, Any] = {}  # those that are yet to be sent
        self._ended: dict[int, Any] = {}  # by id, since a span may be reported twice
        self._changing = threading.Lock()
        self._sending = threading.Lock()
        self._has_news = threading.Event()
        threading.Thread(target=self._send_for_ever, daemon=True).start()

    def begin_turn(self, turn: Any, started_ns: int) -> None:
        self._first_turn_ns = self._first_turn_ns or started_ns
        self.workers.began_ns[turn.trace_id] = started_ns
        self._latest_turn = turn
        self._answering = turn.trace_id

    def end_turn(self, root: Any) -> None:
        self._answering = None
        self._send([root])

    def turn_of_this_thread(self) -> Any:
        """The turn that started it, until another begins: from then on, a worker may be doing that one's work."""
        from opentelemetry import trace

        turn = self._latest_turn
        if turn is None:
            return None
        is_in_its_trace = trace.get_current_span().get_span_context().trace_id == turn.trace_id
        if is_in_its_trace or getattr(threading.current_thread(), "_evalgate_turn", None) is turn:
            return turn
        return None

    def trace_of_this_work(self) -> int:
        """That of its turn, if it has one."""
        from opentelemetry import trace

        own = trace.get_current_span().get_span_context()
        turn = self.turn_of_this_thread() or self._adopted.get(own.trace_id, own)
        return int(turn.trace_id)

    def started(self, span: Any) -> None:
        if self._is_of_start_up(span):
            return
        turn = None if span.parent else self.turn_of_this_thread()
        with self._changing:
            if turn:
                self._adopted[span.context.trace_id] = turn
            self._open[span.context.span_id] = span
        if span.context.trace_id != self._answering:
            self._has_news.set()

    def ended(self, span: Any) -> None:
        if self._is_of_start_up(span):
            return
        with self._changing:
            self._open.pop(span.context.span_id, None)
            self._ended[span.context.span_id] = span
        self._has_news.set()

    def _is_of_start_up(self, span: Any) -> bool:
        """Only this process can tell, since others of the run may be in their turns by now."""
        return self._first_turn_ns is None or span.start_time < self._first_turn_ns

    def _send_for_ever(self) -> None:
        while self._has_news.wait():
            self._has_news.clear()
            self._send_if_heard()

    def _send_if_heard(self) -> None:
        with suppress(OSError):  # the run is over
            self._send([])

    def _send(self, scopes: list[Any]) -> None:
        """These, the spans that have ended, and those that are open outside the turn under way."""
        with self._sending:
            with self._changing:
                still_open = [span for span in self._open.values() if span.context.trace_id != self._answering]
                for span in still_open:
                    del self._open[span.context.span_id]
                spans = [*self._ended.values(), *still_open]
                self._ended.clear()
            scopes = scopes + [self._placed(span) for span in spans]
            if scopes:
                body = json.dumps({"resourceSpans": [{"scopeSpans": scopes}]}).encode()
                self._connection.request("POST", "/v1/traces", body, {"Content-Type": "application/json"})
                self._connection.getresponse().read()

    def _placed(self, span: Any) -> dict[str, Any]:
        """In the trace of the turn whose work it is, as far as that is known."""
        turn = self._adopted.get(span.context.trace_id)
        trace_id = (turn or span.context).trace_id
        if self.workers.may_have_begun(span, trace_id):
            trace_id ^= 1  # no turn's
        return _as_otlp(span, trace_id, span.parent or turn)


def _span_processor(sender: _Sender) -> Any:
    from opentelemetry.sdk.trace import SpanProcessor

    class Processor(SpanProcessor):  # type: ignore[misc]
        def on_start(self, span: Any, parent_context: Any = None) -> None:
            sender.started(span)

        def on_end(self, span: Any) -> None:
            sender.ended(span)

        def force_flush(self, timeout_millis: int = 0) -> bool:
            return True

    return Processor()


def _carry_context_into_pools() -> None:
    """Otherwise what `run_in_executor` runs would be in no turn's trace."""
    from opentelemetry import context

    submit = ThreadPoolExecutor.submit

    def submit_in_context(pool: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        current = context.get_current()

        def run() -> Any:
            token = context.attach(current)
            try:
                return function(*arguments, **options)
            finally:
                context.detach(token)

        return submit(pool, run)

    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment,unused-ignore]


def _note_who_starts_threads(sender: _Sender) -> None:
    """A thread gets no trace context, so its spans begin traces of their own."""
    start = threading.Thread.start

    @wraps(start)
    def note_and_start(thread: Any) -> None:
        thread._evalgate_turn = sender.turn_of_this_thread()
        start(thread)

    threading.Thread.start = note_and_start  # type: ignore[method-assign,assignment,unused-ignore]


def _neighbour(name: str) -> Any:
    """A module of this folder, which is not on the team's path."""
    spec = importlib.util.spec_from_file_location(name, os.path.join(os.path.dirname(__file__), f"{name}.py"))
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _instrumentors() -> Iterator[Any]:
    for distribution in distributions():
        for entry in distribution.entry_points:
            if entry.group == "opentelemetry_instrumentor" and any(word in entry.value for word in _FOR_AGENTS):
                yield entry


def _load_instrumentors() -> None:
    for entry in _instrumentors():
        try:
            instrumentor = entry.load()()
            if not instrumentor.is_instrumented_by_opentelemetry:
                # By default, OpenInference's for the Agents SDK would replace the team's own processors.
                instrumentor.instrument(exclusive_processor=False)
        except Exception as error:  # its library may not be installed
            print(f"The instrumentor {entry.value} could not be loaded: {error!r}", file=sys.stderr)
    if importlib.util.find_spec("pydantic_ai"):
        agent = importlib.import_module("pydantic_ai").Agent
        if not getattr(agent, "_instrument_default", False):
            agent.instrument_all()


def _missing_instrumentors() -> list[str]:
    """The one for the first library that the function has imported, unless it is installed."""
    if any(library in sys.modules for library in _SELF_TRACING):
        return []
    for library, package in INSTRUMENTORS.items():
        is_teams_own = library == "agents" and not hasattr(sys.modules.get(library), "Runner")
        if library in sys.modules and not is_teams_own:
            return [] if _is_installed(package) else [package]
    return []


@lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8 has no `cache`)
def _is_installed(package: str) -> bool:
    return any(distributions(name=package))


def _as_otlp(span: Any, trace_id: int, parent: Any) -> dict[str, Any]:
    fields = {
        "traceId": f"{trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "parentSpanId": f"{parent.span_id:016x}" if parent else "",
        "name": span.name,
        "startTimeUnixNano": span.start_time,
        "endTimeUnixNano": span.end_time,
        "attributes": _pairs(_attributes_of(span)),
        "droppedAttributesCount": span.dropped_attributes,
        "status": {"code": span.status.status_code.value, "message": span.status.description},
    }
    return _in_scope(getattr(span.instrumentation_scope, "name", ""), fields)


def _attributes_of(span: Any) -> dict[str, Any]:
    while True:
        with suppress(RuntimeError):  # another thread has just added one to an open span
            return dict(span.attributes or {})


def _in_scope(name: str, span: dict[str, Any]) -> dict[str, Any]:
    return {"scope": {"name": name}, "spans": [span]}


def _pairs(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in values.items()]


def _any_value(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": value}
    if isinstance(value, float) and abs(value) < float("inf"):
        return {"doubleValue": value}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, (list, tuple)):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {} if value is None else {"stringValue": str(value)}
