"""Each protocol through the command line, over a socket."""

import pytest

from tests.fakes.server import Response, sse
from tests.targets.samples import REPLY, SAMPLES

every_protocol = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@every_protocol
def test_a_stream_and_a_document_give_the_same_reply_calls_and_usage(talk, sample):
    turns = talk(sample.target, sse(sample.events), sample.document, send=("one", "two")).turns
    assert len(turns) == 2
    for turn in turns:
        calls, usage = turn.get("tool_calls"), turn.get("usage")
        assert turn["reply"] == REPLY
        assert (calls and [(call["name"], call["arguments"]) for call in calls]) == sample.calls
        assert (usage and (usage["input_tokens"], usage.get("cached_tokens"), usage["output_tokens"])) == sample.usage


@every_protocol
def test_an_error_inside_a_200_keeps_its_cause_though_the_end_event_follows(talk, sample):
    events = [*sample.events[: sample.end], sample.error, *sample.events[sample.end :]]
    document = sample.error[1] if isinstance(sample.error, tuple) else sample.error.get("response", sample.error)
    for reply in (sse(events), document):
        fault = talk(sample.target, reply).fault
        assert fault["category"] == "error_event"
        assert "out of coffee" in fault["detail"]


@every_protocol
def test_a_stream_that_closes_early_passes_no_negated_check(talk, sample):
    assert "closed before its end event" in talk(sample.target, sse(sample.events[: sample.end])).fault["message"]


@pytest.mark.parametrize("name", ["openai-responses", "anthropic", "appkit", "ai-sdk", "ag-ui"])
def test_done_does_not_stand_for_the_end_event(talk, name):
    sample = SAMPLES[name]
    assert talk(sample.target, sse([*sample.events[: sample.end], "[DONE]"])).fault["category"] == "bad_reply"


@every_protocol
def test_an_event_that_is_not_json_spoils_the_turn(talk, sample):
    events = [sample.events[0], '{"cut": ', *sample.events[1:]]
    assert talk(sample.target, sse(events)).fault["message"] == "the stream holds an event that is not JSON"


@every_protocol
def test_another_apis_answer_is_not_an_empty_reply(talk, sample):
    fault = talk(sample.target, {"answer": "hello"}).fault
    assert fault["category"] == "bad_reply"
    assert fault["detail"] == '{"answer": "hello"}'


def test_a_web_page_points_to_the_path(talk):
    page = Response("<!DOCTYPE html><p>Welcome", headers={"Content-Type": "text/html"})
    assert "check `url` and `path`" in talk({"protocol": "http"}, page).fault["message"]


@pytest.mark.parametrize(
    ("protocol", "check"),
    [
        ("a2a", {"called_tool": "refund"}),
        ("a2a", {"max_tokens": 5}),
        ("appkit", {"max_tokens": 5}),
        ("ai-sdk", {"max_tokens": 5}),
        ("http", {"max_tool_calls": 0}),
    ],
)
def test_a_check_on_what_a_protocol_cannot_report_is_refused_before_any_call(talk, protocol, check):
    result = talk({"protocol": protocol}, **{"assert": [check]})
    assert result.code == 2
    assert result.requests == []
    assert "does not report" in result.run.log


def test_a_key_of_another_protocol_names_those_that_take_it(talk):
    result = talk({"protocol": "anthropic", "reply": "$.text"})
    assert result.code == 2
    assert "`reply` means nothing for protocol `anthropic`" in result.run.log
    assert "`http`" in result.run.log
