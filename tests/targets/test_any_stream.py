"""What holds for every protocol, however its bytes arrive. Tens of thousands of replies, so all is in memory."""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import pairwise

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import canonical_json
from evalgate.base.records import Turn
from evalgate.net.messages import Reply
from evalgate.targets import protocols
from evalgate.targets.config import TargetConfig
from evalgate.targets.http_agent import HttpSession
from evalgate.targets.http_protocol import HttpProtocol
from tests.targets.samples import PIECES, REPLY, SAMPLES, UNENDED, as_lines

every_protocol = pytest.mark.parametrize("sample", (SAMPLES | UNENDED).values(), ids=SAMPLES | UNENDED)
those_with_an_end_event = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
STREAM = "text/event-stream"


class Recording(httpx2.AsyncByteStream):
    """A client that answers every message with the same chunks."""

    url = httpx2.URL("http://agent.invalid")

    def __init__(self, chunks, media_type):
        self.chunks = chunks
        self.media_type = media_type

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk

    @asynccontextmanager
    async def exchange(self, request, limit, cookies):
        if request.method == "GET":
            raise AttemptFailed("http_status", "HTTP 404")
        if "tasks/get" in json.dumps(request.body):
            raise AttemptFailed("bad_reply", "the task never ends")
        if (request.path or "").endswith("/sessions"):
            yield Reply(httpx2.Response(200, json={"id": "s1"}), 0, redirected=False)
            return
        yield Reply(httpx2.Response(200, headers={"content-type": self.media_type}, stream=self), 0, redirected=False)


def outcomes(sample, recordings, media_type=STREAM, *, turns=1):
    """For each recording its last turn, less what differs by chance, or its fault."""
    config = TargetConfig.model_validate(sample.target | {"price": {"input_per_mtok": 1, "output_per_mtok": 2}})

    async def hear(chunks):
        session = HttpSession(
            protocols.protocol_class(config.protocol)(config).for_case({}, None), Recording(chunks, media_type), None
        )
        try:
            heard = [await session.send("hi", {}) for _ in range(turns)]
        except AttemptFailed as failure:
            return failure.fault
        return heard[-1].model_copy(update={"latency_s": None, "session": None})

    async def hear_all():
        return [await hear(chunks) for chunks in recordings]

    return asyncio.run(hear_all())


def whole_turn(sample):
    [turn] = outcomes(sample, [sample.frames])
    assert turn.reply == REPLY
    return turn


def test_every_protocol_has_a_sample():
    over_http = {name for name in protocols.NAMES if issubclass(protocols.protocol_class(name), HttpProtocol)}
    # Foundry's stream is that of openai-responses.
    assert {sample.target["protocol"] for sample in (SAMPLES | UNENDED).values()} == over_http - {"foundry"}


@every_protocol
def test_a_split_at_any_byte_gives_the_same_turn(sample):
    stream = b"".join(sample.frames)
    splits = [(stream[:at], stream[at:]) for at in range(len(stream))]
    assert outcomes(sample, splits) == [whole_turn(sample)] * len(stream)


@every_protocol
@settings(max_examples=15)
@given(data=st.data())
def test_any_splits_line_ends_and_comments_give_the_same_turn(sample, data):
    noise = data.draw(st.sampled_from([b"", b": heartbeat\n\n", b"id: 7\n", b"retry: 5\n\n"]))
    stream = data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"])) + noise.join(sample.frames)
    stream = stream.replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(stream)), max_size=30)) | {0, len(stream)})
    recordings = [[stream[start:end] for start, end in pairwise(cuts)], [bytes([byte]) for byte in stream]]
    assert outcomes(sample, recordings) == [whole_turn(sample)] * 2


@those_with_an_end_event
def test_a_stream_cut_before_its_end_event_is_whole_never_gives_a_turn(sample):
    frames = sample.frames
    stream = (b"".join(frames[: sample.end]) + frames[sample.end]).rstrip()
    *cut, whole = outcomes(sample, [[stream[:at]] for at in range(len(stream) + 1)])
    assert {(fault.category, fault.retryable) for fault in cut} == {("bad_reply", True)}
    assert whole.reply == REPLY


@those_with_an_end_event
def test_lines_of_json_read_as_the_same_events(sample):
    lines = as_lines(sample.events)
    whole, cut = outcomes(sample, [lines, lines[:2]], "application/x-ndjson")
    assert whole == whole_turn(sample)
    assert cut.category == "bad_reply"


def spoiled(value, replacements):
    """Copies of a JSON value, each with one of its parts replaced or left out."""
    yield from replacements
    if isinstance(value, dict):
        for key, item in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from (value | {key: other} for other in spoiled(item, replacements))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], other, *value[index + 1 :]] for other in spoiled(item, replacements))


@every_protocol
def test_a_field_of_the_wrong_type_is_a_fault_or_harmless_but_never_a_traceback(sample):
    wrong = [None, True, -(10**400), "\ud800", [[]], {"a": {}}]
    frames = sample.frames
    streams = [
        [*frames[:index], f"data: {json.dumps(other)}\n\n".encode(), *frames[index + 1 :]]
        for index, event in enumerate(sample.events)
        for other in spoiled(event[1] if isinstance(event, tuple) else event, wrong)
    ]
    documents = [[json.dumps(other).encode()] for other in spoiled(sample.document, wrong)]
    heard = outcomes(sample, streams, turns=2) + outcomes(sample, documents, "application/json", turns=2)
    for outcome in heard:
        canonical_json(outcome.model_dump())
    assert {outcome.category for outcome in heard if not isinstance(outcome, Turn)} - {"error_event"} == {"bad_reply"}


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "http"])  # there, any value is a reply
@pytest.mark.parametrize("wrong", ["0", "false", "{}", "7"])
def test_text_of_the_wrong_type_is_not_an_empty_reply(name, wrong):
    sample = SAMPLES[name]
    stream = b"".join(sample.frames).replace(json.dumps(PIECES[1]).encode(), wrong.encode())
    document = json.dumps(sample.document).replace(json.dumps(REPLY), wrong).replace(json.dumps(PIECES[1]), wrong)
    faults = outcomes(sample, [[stream]]) + outcomes(sample, [[document.encode()]], "application/json")
    assert [fault.category for fault in faults] == ["bad_reply"] * 2
