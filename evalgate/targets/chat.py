"""One conversation with an agent: sends each message in the target's dialect and makes a Turn of the reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import httpx

from evalgate.errors import TryFailed
from evalgate.filemodel import Price
from evalgate.limits import TooSlow
from evalgate.model import ToolCall, Turn, Usage
from evalgate.targets.dialect import Dialect, Draft, DraftCall
from evalgate.targets.events import Event, EventParser
from evalgate.targets.transport import Endpoint, Reply, Request, Wire
from evalgate.values import parse_json, total

_LINE_STREAMS = ("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines")
MOST_TOOL_ROUNDS = 16
_GRACE_S = 0.2


class Chat:
    def __init__(self, dialect: Dialect, endpoint: Endpoint, wire: Wire) -> None:
        self._dialect = dialect
        self._endpoint = endpoint
        self._wire = wire
        wire.forget_cookies()

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        """One turn. While the model waits for tools that all have a result here, it is given them."""
        request = self._dialect.ask(message)
        drafts: list[Draft] = []
        latency_s = 0.0
        while True:
            drafts.append(draft := Draft())
            latency_s += await self._exchange(request, draft)
            waiting = [call for call in draft.calls.values() if not call.answered]
            if not waiting or any(call.name not in tool_results for call in waiting) or len(drafts) > MOST_TOOL_ROUNDS:
                break
            for call in waiting:
                call.result, call.answered = tool_results[call.name], True
            request = self._dialect.answer(waiting)
        with self._wrong_shape(""):
            return self._turn(message, drafts, latency_s)

    async def _exchange(self, request: Request, draft: Draft) -> float:
        async with self._wire.exchange(self._endpoint, request) as reply:
            if reply.media_type == "text/event-stream" or reply.media_type in _LINE_STREAMS:
                ended_at = await self._read_stream(reply, draft)
            else:
                body = await reply.text()
                ended_at = time.perf_counter()
                if reply.media_type == "text/html" and body.lstrip()[:9].lower().startswith(("<!doctype", "<html")):
                    raise TryFailed("bad_reply", "a web page came back, not a reply; check `url` and `path`", body)
                with self._wrong_shape(body):
                    self._dialect.read_body(draft, body)
        with self._wrong_shape(""):
            self._dialect.finish(draft)
        return ended_at - reply.sent_at

    async def _read_stream(self, reply: Reply, draft: Draft) -> float:
        parser = EventParser(lines=reply.media_type in _LINE_STREAMS)
        async with aclosing(reply.chunks()) as chunks:
            async for chunk in chunks:
                self._fold(draft, parser.feed(chunk))
                if draft.closed:
                    ended_at = time.perf_counter()
                    await _drain(chunks)
                    return ended_at
        try:
            self._fold(draft, parser.close())
        except TryFailed as failure:
            if failure.fault.category != "bad_reply":
                raise
            draft.complete = False  # it was cut inside an event
        if not draft.complete:
            raise TryFailed(
                "bad_reply",
                "the stream closed before its end event",
                "".join(draft.text) or None,
                retryable=True,
            )
        return time.perf_counter()

    def _fold(self, draft: Draft, events: Iterable[Event]) -> None:
        for event in events:
            if not draft.closed:
                with self._wrong_shape(event.data):
                    self._dialect.read_event(draft, event)

    @contextmanager
    def _wrong_shape(self, received: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError, TooSlow) as error:
            message = (
                f"the reply is not what protocol `{self._dialect.config.protocol}` sends; check `protocol` and `path`"
            )
            raise TryFailed("bad_reply", message, received or str(error)) from None

    def _turn(self, message: str, drafts: Sequence[Draft], latency_s: float) -> Turn:
        config = self._dialect.config
        last = drafts[-1]
        usage = last.usage if len(drafts) == 1 else sum_usage([draft.usage for draft in drafts])
        calls = tuple(_tool_call(call) for draft in drafts for call in draft.calls.values())
        return Turn(
            message=message,
            reply=_whole_characters("".join(last.text)),
            tool_calls=calls if "tools" in self._dialect.reports(config) else None,
            context=last.context,
            cut_short=last.cut_short,
            usage=usage,
            cost_usd=cost_of(usage, config.price),
            latency_s=round(latency_s, 4),
            model=last.model,
            session=self._dialect.session,
            trace_id=last.trace_id,
        )


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read to the end, so that the connection can serve again, but do not wait for a server that lingers."""
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_GRACE_S):
            async for _ in chunks:
                pass


def _whole_characters(text: str) -> str:
    """JavaScript servers can split an emoji between two events."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _tool_call(call: DraftCall) -> ToolCall:
    arguments = call.arguments
    if isinstance(arguments, str):
        with suppress(ValueError):  # arguments that are not JSON are the model's mistake, and stay text
            arguments = parse_json(arguments or "{}")
    return ToolCall(name=call.name, id=call.id, arguments=arguments, result=call.result)


def sum_usage(parts: Sequence[Usage | None]) -> Usage | None:
    if None in parts:
        return None
    return Usage.model_validate({name: total(getattr(part, name) for part in parts) for name in Usage.model_fields})


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    if price is None or usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = usage.cached_tokens or 0
    cached_price = price.input_per_mtok if price.cached_per_mtok is None else price.cached_per_mtok
    read = (usage.input_tokens - cached) * price.input_per_mtok + cached * cached_price
    return (read + usage.output_tokens * price.output_per_mtok) / 1e6
