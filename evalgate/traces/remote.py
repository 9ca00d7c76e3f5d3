"""`traces.url`: fetches each turn's trace from the team's own store."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import parse_json
from evalgate.base.records import ToolCall
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.targets.config import TRACE_ID, TracesConfig
from evalgate.traces.conventions import operation_of
from evalgate.traces.otlp import Span, is_export, spans_in_json
from evalgate.traces.sources import OpenTrace, SpanSource

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 1.0
_AT_ONCE = 8  # when all traces are fetched again
_ATTEMPTS = 3  # at each of those
_NOT_OTLP = "its answer is not OTLP JSON"


class RemoteStore(SpanSource):
    def __init__(self, config: TracesConfig) -> None:
        super().__init__(config.timeout)
        self._url = config.url or ""
        self._client = HttpClient(self._url, {"Accept": "application/json", **config.headers})
        self._recent: dict[str, float] = {}  # when each trace was closed that is to be fetched again

    async def wait(self, trace: OpenTrace, is_enough: Callable[[], bool], seconds: float) -> None:
        """A store may have a part that looks whole, so the trace must also have stopped growing."""
        give_up_at = time.monotonic() + seconds
        pause_s = _FIRST_PAUSE_S
        while True:
            size = len(trace.operations)
            failure = await self._fetch(trace.id)
            looks_whole = is_enough()
            if looks_whole and not failure and size == len(trace.operations):
                break
            is_hopeless = failure is not None and not failure.retryable
            if is_hopeless or time.monotonic() > give_up_at:
                if failure:
                    trace.loss = f"the trace could not be fetched from `traces.url`: {failure}"
                break
            await asyncio.sleep(_FIRST_PAUSE_S if looks_whole else pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def close(self, trace: OpenTrace, unrun: Iterable[ToolCall], waited_s: float) -> None:
        super().close(trace, unrun, waited_s)
        if not trace.loss:  # so also that of a turn which ran out of time, and was never fetched
            self._recent[trace.id] = time.monotonic()

    def advice(self) -> str:
        return "Have the app continue the trace in the `traceparent` header, or raise `traces.timeout`"

    async def fetch_recent(self) -> None:
        trace_ids = list(self._recent)
        oldest = time.monotonic() - self.timeout_s
        self._recent = {trace_id: closed_at for trace_id, closed_at in self._recent.items() if closed_at > oldest}
        await self._fetch_all(trace_ids)

    async def poll(self, trace_ids: Iterable[str]) -> None:
        await asyncio.sleep(min(_LONGEST_PAUSE_S, self.timeout_s))
        await self._fetch_all(trace_ids)

    async def _fetch_all(self, trace_ids: Iterable[str]) -> None:
        waiting = iter(trace_ids)
        await asyncio.gather(*(self._fetch_again(waiting) for _ in range(_AT_ONCE)))

    async def _fetch_again(self, trace_ids: Iterator[str]) -> None:
        for trace_id in trace_ids:
            for _ in range(_ATTEMPTS):
                failure = await self._fetch(trace_id)
                if failure is None:
                    break
                await asyncio.sleep(min(_LONGEST_PAUSE_S, self.timeout_s))
            if failure:
                self.lose(f"`traces.url` failed when it was asked for late spans: {failure}")
                return

    async def _fetch(self, trace_id: str) -> AttemptFailed | None:
        try:
            async with asyncio.timeout(self.timeout_s):
                spans = await self._spans(trace_id)
        except AttemptFailed as failure:
            return failure
        except TimeoutError:
            return AttemptFailed("timeout", f"no answer within {self.timeout_s:g} s", retryable=True)
        for span in spans:
            if span.trace_id == trace_id:
                self.take_in(trace_id, operation_of(span))
        return None

    async def _spans(self, trace_id: str) -> list[Span]:
        request = Request(method="GET", path=self._url.replace(TRACE_ID, trace_id))
        async with self._client.open(request) as reply:
            status = reply.response.status_code
            body = await reply.text()
        if status == HTTPStatus.NOT_FOUND:
            return []
        if not reply.response.is_success:
            may_pass = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
            raise AttemptFailed("http_status", f"HTTP {status}", retryable=may_pass)
        try:
            document = parse_json(body or "{}")
            if not is_export(document) and _is_empty(document):
                return []
            return spans_in_json(document)
        except ValueError:
            raise AttemptFailed("bad_reply", _NOT_OTLP) from None

    async def aclose(self) -> None:
        await self._client.aclose()


def _is_empty(document: object) -> bool:
    """As `{"trace": {}}` is, by which a store says that it has no such trace yet."""
    return isinstance(document, dict) and not any(value for key, value in document.items() if key != "metrics")
