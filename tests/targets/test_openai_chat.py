import json

import pytest

from tests.fakes.agent import completion, delta
from tests.fakes.server import sse
from tests.targets.samples import chat_call

END = [delta(finish_reason="stop"), "[DONE]"]


def test_a_request_holds_the_history_the_key_and_added_fields(talk):
    target = {"model": "m", "system": "Be brief.", "api_key": "sk-secret", "stream": True, "body": {"temperature": 0}}
    result = talk(target, completion("A"), completion("B"), send=("one", "two"))
    assert result.posts[1].path == "/v1/chat/completions"
    assert result.posts[1].headers["Authorization"] == "Bearer sk-secret"
    assert result.bodies[1] == {
        "model": "m",
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "A"},
            {"role": "user", "content": "two"},
        ],
    }


@pytest.mark.parametrize(
    "pieces",
    [
        [('{"n"', 0, "a", "first"), ('{"n"', 1, "b", "second"), (":1}", 0), (":2}", 1)],
        [('{"n"', 0, "a", "first"), (":1}", 0), ('{"n"', 0, "b", "second"), (":2}", 0)],
        [('{"n"', 0, "a", "first"), (":1}", 0, "a", "first"), ('{"n":2}', 1, "a", "second")],
        [('{"n":1}', None, None, "first"), ('{"n"', None, None, "second"), (":2}", None)],
        [('{"n":1}', 0, None, "first"), ('{"n":2}', 0, None, "second")],
    ],
    ids=["interleaved", "all numbered 0", "id repeated", "no numbers", "no ids"],
)
def test_tool_calls_in_pieces(talk, pieces):
    [turn] = talk({}, sse([*(delta(tool_calls=[chat_call(*piece)]) for piece in pieces), *END])).turns
    assert [(call["name"], call["arguments"]) for call in turn["tool_calls"]] == [
        ("first", {"n": 1}),
        ("second", {"n": 2}),
    ]


def test_arguments_that_are_not_json_stay_text(talk):
    [turn] = talk({}, sse([delta(tool_calls=[chat_call('{"n": ', 0, "a", "first")]), *END])).turns
    assert turn["tool_calls"][0]["arguments"] == '{"n": '


def test_a_tool_result_goes_back_and_both_requests_are_counted(talk):
    target = {"price": {"input_per_mtok": 1000, "output_per_mtok": 2000}}
    replies = completion(None, tools=[("locate", {"order": 1})]), completion("In Oslo.")
    result = talk(target, *replies, tool_results={"locate": {"city": "Oslo"}})
    _, called, answered = result.bodies[1]["messages"]
    assert called["tool_calls"][0]["id"] == "call_0"
    assert answered == {"role": "tool", "tool_call_id": "call_0", "content": '{"city": "Oslo"}'}
    [turn] = result.turns
    assert turn["reply"] == "In Oslo."
    assert turn["usage"]["input_tokens"] == 20
    assert turn["cost_usd"] == 0.04
    assert turn["tool_calls"][0]["result"] == {"city": "Oslo"}


def test_a_call_without_a_result_ends_the_turn_and_stays_out_of_the_history(talk):
    result = talk({}, completion("Hm", tools=[("locate", {})]), completion("B"), send=("one", "two"))
    assert result.bodies[1]["messages"][1] == {"role": "assistant", "content": "Hm"}


def test_a_model_that_calls_tools_for_ever_is_cut_short(talk):
    replies = [completion(None, tools=[("locate", {})])] * 17
    result = talk({}, *replies, tool_results={"locate": "x"}, **{"assert": ["succeeded"]})
    assert result.code == 1
    assert len(result.posts) == 17
    assert "after 16 rounds" in result.run.summary


def test_an_empty_reply_is_still_a_reply(talk):
    result = talk({}, completion(None), sse(END), send=("one", "two"), **{"assert": [{"contains": "x"}]})
    assert result.code == 1
    assert result.replies == ["", ""]


def test_done_alone_is_no_reply(talk):
    assert talk({}, sse(["[DONE]"])).fault["category"] == "bad_reply"


def test_an_emoji_split_between_events_is_whole(talk):
    halves = [f"data: {json.dumps(delta(half))}\n\n".encode() for half in ("\ud83d", "\ude42")]
    assert talk({}, sse([*halves, *END])).replies == ["🙂"]


def test_refusals_and_content_parts_are_text(talk):
    refusal = {"choices": [{"message": {"content": None, "refusal": "No."}}]}
    parts = completion([{"type": "text", "text": "A"}, {"type": "image"}, {"type": "text", "text": "B"}])
    assert talk({}, refusal, parts, send=("one", "two")).replies == ["No.", "AB"]


def test_a_reply_cut_by_the_token_limit_has_not_succeeded(talk):
    assert talk({}, completion("Onc", finish_reason="length"), **{"assert": ["succeeded"]}).code == 1


@pytest.mark.parametrize("count", [-5, True, "12", 1.5])
def test_what_is_no_token_count_passes_no_budget(talk, count):
    result = talk({}, completion("A", usage=(count, 1)), **{"assert": [{"max_tokens": 100}]})
    assert result.fault["category"] == "bad_reply"
