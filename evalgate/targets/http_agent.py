"""An agent behind a URL: sends each message in the target's protocol, and makes a Turn of the reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from http.cookiejar import CookieJar
from typing import Any

import httpx2

from evalgate.base.attachments import Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import ToolCall, Turn
from evalgate.base.time_limits import TimeLimit
from evalgate.net.client import HttpClient
from evalgate.net.failures import HttpFailure
from evalgate.net.messages import Event, EventParser, Reply, Request
from evalgate.net.readiness import Restarts, wait_until_ready
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.draft import Draft, DraftCall, finished_call, whole_characters
from evalgate.targets.http_protocol import WRONG_SHAPE, HttpProtocol
from evalgate.targets.usage import cost_of, sum_usage

_LINE_STREAMS = ("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines")
MOST_TOOL_ROUNDS = 16
_GRACE_S = 0.2
_CLOSING_S = 2


class HttpAgent(Agent):
    def __init__(self, protocol: HttpProtocol, client: HttpClient) -> None:
        self.protocol = protocol
        self.client = client
        self._restarts = Restarts(client, protocol.config.ready_timeout)

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        protocol = self.protocol.for_case(case.row, case.system, case.history, case.history_files)
        return _PatientSession(protocol, self.client, limit, self._restarts)

    async def wait_until_ready(self, seconds_left: float, *, in_container: bool) -> None:
        if patience := self.protocol.config.ready_timeout:
            # Ending just before the deadline lets the message say what the preview answered.
            await wait_until_ready(self.client, min(patience, seconds_left - 0.5), in_container=in_container)

    async def aclose(self) -> None:
        await self.client.aclose()


class HttpSession(Session):
    def __init__(self, protocol: HttpProtocol, client: HttpClient, limit: TimeLimit) -> None:
        self._protocol = protocol
        self._client = client
        self._limit = limit
        self._cookies = CookieJar()
        self._introduced = False
        self._drafts: list[Draft] = []  # of the latest turn

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        """One turn. While the model waits only for approvals and for tools that have a result here, it is answered."""
        draft = Draft()
        self._drafts = [draft]
        if not self._introduced:
            await self._read_card()
            await self._open()
            self._introduced = True
        latency_s = await self._exchange(self._protocol.ask(message, files), draft)
        while waiting := [call for call in draft.calls.values() if not call.answered]:
            if not all(call.approval or call.name in tool_results for call in waiting):
                break
            if len(self._drafts) > MOST_TOOL_ROUNDS:
                draft.cut_short = f"it still called tools after {MOST_TOOL_ROUNDS} rounds"
                break
            for call in waiting:
                result = None if call.approval else tool_results[call.name]
                call.settle(result)
            draft = Draft(decided={key: call for key, call in draft.calls.items() if call.approval})
            self._drafts.append(draft)
            latency_s += await self._exchange(self._protocol.answer(waiting), draft)
        with self._reading(None):
            return self._turn(message, self._drafts, latency_s)

    def broken_turn(self, message: str) -> Turn:
        calls: list[ToolCall] = []
        with suppress(*WRONG_SHAPE):
            for draft in self._drafts:
                for call in (draft.partial_calls | draft.calls).values():
                    if call.name:
                        calls.append(_broken_off_call(call))
        usage = sum_usage([draft.usage for draft in self._drafts if draft.usage])
        cost_usd = cost_of(usage, self._protocol.config.price)
        return Turn(message=message, unanswered=True, tool_calls=tuple(calls) or None, usage=usage, cost_usd=cost_usd)

    async def _read_card(self) -> None:
        url = self._client.url
        for address in self._protocol.card_addresses(url):
            request = Request(method="GET", path=address)
            try:
                async with self._client.exchange(request, self._limit, self._cookies) as reply:
                    body = await reply.text()
            except AttemptFailed as failure:
                if failure.fault.retryable:
                    raise
                continue  # if more than the card is amiss, the message itself will show it
            if "json" in reply.media_type:
                with self._reading(body):
                    self._protocol.read_card(url, parse_json(body))
                break

    async def _open(self) -> None:
        if request := self._protocol.opening():
            async with self._client.exchange(request, self._limit, self._cookies) as reply:
                body = await reply.text()
            with self._reading(body):
                self._protocol.read_opening(body)

    async def aclose(self) -> None:
        if request := self._protocol.closing():
            with suppress(AttemptFailed, TimeoutError):  # the server ends it by itself, later
                async with asyncio.timeout(_CLOSING_S), self._client.open(request, self._cookies):
                    pass

    async def _exchange(self, request: Request, draft: Draft) -> float:
        """Reads the answer into the draft. Gives the seconds from sending the request to its end, polls included."""
        sent_at, ended_at = await self._ask_once(request, draft)
        while draft.next_request:
            request = draft.next_request
            draft.next_request = None
            draft.saw_end = draft.closed = False
            await asyncio.sleep(draft.pause_s)
            _, ended_at = await self._ask_once(request, draft)
        with self._reading(None):
            self._protocol.finish(draft)
            if not all(isinstance(call.name, str) and call.name for call in draft.calls.values()):
                raise ValueError("a tool call has no name")
            if draft.may_hide_reply and not (draft.calls or draft.decided):
                raise ValueError(as_text(draft.unread))
        return ended_at - sent_at

    async def _ask_once(self, request: Request, draft: Draft) -> tuple[float, float]:
        """Reads one reply into the draft. Gives the times at which the request was sent and the reply ended."""
        if self.trace_context:
            request = replace(request, headers={**request.headers, "traceparent": self.trace_context.traceparent})
        try:
            async with self._client.exchange(request, self._limit, self._cookies) as reply:
                if reply.media_type in ("text/event-stream", *_LINE_STREAMS):
                    return reply.sent_at, await self._read_stream(reply, draft)
                return reply.sent_at, await self._read_whole(reply, draft)
        except HttpFailure as failure:
            self._protocol.read_failure(draft, failure)
            return time.perf_counter() - failure.elapsed_s, time.perf_counter()

    async def _read_whole(self, reply: Reply, draft: Draft) -> float:
        body = await reply.text()
        ended_at = time.perf_counter()
        with self._reading(body):
            self._protocol.follow_up(draft, reply.response, body)
        if draft.next_request:
            return ended_at
        status = reply.response.status_code
        if status in (httpx2.codes.ACCEPTED, httpx2.codes.NO_CONTENT):
            advice = "name an endpoint that waits for the answer, or for protocol `http` set `poll`"
            raise AttemptFailed("bad_reply", f"HTTP {status} is a receipt, not an answer; {advice}", body or None)
        if reply.media_type == "text/html" and body.lstrip()[:9].lower().startswith(("<!doctype", "<html")):
            raise AttemptFailed("bad_reply", "a web page came back, not a reply; check `url` and `path`", body)
        with self._reading(body):
            self._protocol.read_body(draft, body)
        return ended_at

    async def _read_stream(self, reply: Reply, draft: Draft) -> float:
        parser = EventParser(lines=reply.media_type in _LINE_STREAMS)
        async with aclosing(reply.chunks()) as chunks:
            async for chunk in chunks:
                self._fold(draft, parser.feed(chunk))
                if draft.closed:
                    ended_at = time.perf_counter()
                    await _drain(chunks)
                    return ended_at
                while draft.side_requests:
                    await self._send_aside(draft.side_requests.pop(0))
        try:
            self._fold(draft, parser.close())
            with self._reading(None):
                self._protocol.read_close(draft)
        except AttemptFailed as failure:
            if failure.fault.category != "bad_reply":
                raise
            draft.saw_end = False  # it was cut inside an event
        if not draft.saw_end:
            with self._reading(None):
                raise self._protocol.unended(draft)
        return time.perf_counter()

    async def _send_aside(self, request: Request) -> None:
        request = replace(request, query=dict(self._client.url.params))  # it may hold a credential
        # Past the throttle: the open stream holds a place, and may hold the only one.
        async with self._client.open(request, self._cookies) as reply:
            body = await reply.text()
        if not reply.response.is_success:
            fault = HttpFailure(reply.response, body).fault
            message = f"the answer to a request for approval got HTTP {reply.response.status_code}"
            raise AttemptFailed("http_status", message, fault.detail, retryable=fault.retryable)

    def _fold(self, draft: Draft, events: Iterable[Event]) -> None:
        for event in events:
            try:  # not `_reading`, which would cost more than most events do
                self._protocol.read_event(draft, event)
            except WRONG_SHAPE:
                raise self._wrong_shape(event.data) from None
            if draft.closed:
                return

    @contextmanager
    def _reading(self, received: str | None) -> Iterator[None]:
        """Reports an error in the protocol's reading as a reply of the wrong shape."""
        try:
            yield
        except WRONG_SHAPE as error:
            raise self._wrong_shape(received or str(error)) from None

    def _wrong_shape(self, detail: str) -> AttemptFailed:
        name = self._protocol.config.protocol
        message = f"the reply is not what protocol `{name}` sends; check `protocol` and `path`"
        return AttemptFailed("bad_reply", message, detail)

    def _turn(self, message: str, drafts: Sequence[Draft], latency_s: float) -> Turn:
        last = drafts[-1]
        usage = last.usage
        if len(drafts) > 1:
            usage = sum_usage([draft.usage for draft in drafts])

        calls: list[ToolCall] = []
        tools: list[Any] = []
        context = None
        for draft in drafts:
            calls += [finished_call(call) for call in draft.calls.values()]
            tools += draft.tools.values()
            if draft.context is not None:
                context = draft.context
        shows_calls = "tools" in self._protocol.reply_reports() and not any(draft.hides_calls for draft in drafts)
        tool_calls = tuple(calls) if shows_calls else None

        if usage is not None and usage.total == 0 and any(last.text) and not last.cut_short:
            usage = None  # a server that does not count, on which no budget could fail
        return Turn(
            message=message,
            reply=whole_characters("".join(last.text)),
            reply_unread=last.may_hide_reply,
            tool_calls=tool_calls,
            context=context,
            tools=tools or None,
            cut_short=last.cut_short,
            unknown_ending=last.unknown_ending,
            usage=usage,
            cost_usd=cost_of(usage, self._protocol.config.price),
            latency_s=round(latency_s, 4),
            model=last.model,
            session=self._protocol.session,
            trace_id=last.trace_id,
            unmatched=last.unmatched,
            warnings=last.warnings,
        )


class _PatientSession(HttpSession):
    """Waits out a restart of the agent, in place of spending a retry on it."""

    def __init__(self, protocol: HttpProtocol, client: HttpClient, limit: TimeLimit, restarts: Restarts) -> None:
        super().__init__(protocol, client, limit)
        self._restarts = restarts

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        self._drafts = []  # those of the turn before, if the run ends during the wait
        await self._restarts.wait_until_over(self._limit)
        try:
            return await super().send(message, tool_results, files)
        except AttemptFailed as failure:
            self._restarts.note(failure.fault)
            raise


def _broken_off_call(draft_call: DraftCall) -> ToolCall:
    """A call of a turn that broke off. If its arguments did not arrive whole, only its name is kept."""
    call = finished_call(draft_call)
    if isinstance(call.arguments, dict):
        return call
    return ToolCall(name=call.name, arguments_unknown=True)


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Reads to the end, so that the connection can serve again, but does not wait for a server that lingers."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_GRACE_S):
            async for _ in chunks:
                pass
