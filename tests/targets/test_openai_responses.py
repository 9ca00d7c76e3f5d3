import pytest

from tests.fakes.server import sse
from tests.targets.samples import call_item, message_item, text_delta

RESPONSES = {"protocol": "openai-responses"}


def response(key, *output, **fields):
    return {"id": key, "status": "completed", "output": list(output), **fields}


def sent(body):
    return body.get("previous_response_id"), [item.get("content", item["type"]) for item in body["input"]]


def test_a_later_turn_names_the_last_response_and_repeats_the_instructions(talk):
    replies = response("r1", message_item("A")), response("r2", message_item("B"), metadata={"trace_id": "tr-2"})
    result = talk(RESPONSES | {"model": "m", "system": "Be brief."}, *replies, send=("one", "two"))
    assert result.posts[0].path == "/v1/responses"
    assert list(map(sent, result.bodies)) == [(None, ["one"]), ("r1", ["two"])]
    assert result.bodies[1]["instructions"] == "Be brief."
    assert result.turns[1]["trace_id"] == "tr-2"


@pytest.mark.parametrize(
    ("target", "fields"), [({"body": {"store": False}}, {}), ({}, {"store": False}), ({}, {"id": None})]
)
def test_a_server_that_stores_nothing_gets_the_whole_history(talk, target, fields):
    replies = [response("r", item) | fields for item in (call_item(), message_item("A"), message_item("B"))]
    result = talk(RESPONSES | target, *replies, send=("one", "two"), tool_results={"refund": "done"})
    assert sent(result.bodies[2]) == (None, ["one", "function_call", "function_call_output", "A", "two"])


def test_a_tool_result_continues_the_response_that_waits(talk):
    replies = response("r1", call_item()), response("r2", message_item("A"))
    result = talk(RESPONSES, *replies, tool_results={"refund": "done"})
    assert result.bodies[1] == {
        "previous_response_id": "r1",
        "input": [{"type": "function_call_output", "call_id": "c1", "output": "done"}],
    }


def test_a_message_after_an_open_call_branches_off_before_it(talk):
    replies = response("r1", message_item("A")), response("r2", message_item("B"), call_item()), response("r3")
    result = talk(RESPONSES, *replies, send=("one", "two", "three"))
    assert sent(result.bodies[2]) == ("r1", ["two", "B", "three"])


def test_hosted_tools_are_calls_that_wait_for_nobody(talk):
    search = {"type": "web_search_call", "id": "w1", "action": {"query": "oslo"}}
    [turn] = talk(RESPONSES, response("r1", search, message_item("A")), tool_results={"web_search": "x"}).turns
    assert [(call["name"], call["arguments"]) for call in turn["tool_calls"]] == [("web_search", {"query": "oslo"})]


def test_an_approved_mcp_call_is_one_call_with_its_result(talk):
    asked = {"type": "mcp_approval_request", "id": "a1", "name": "erase", "arguments": "{}"}
    ran = asked | {"type": "mcp_call", "id": "x1", "approval_request_id": "a1", "output": "done"}
    result = talk(RESPONSES | {"approve": "erase"}, response("r1", asked), response("r2", ran, message_item("A")))
    assert result.bodies[1]["input"] == [
        {"type": "mcp_approval_response", "approval_request_id": "a1", "approve": True}
    ]
    [call] = result.turns[0]["tool_calls"]
    assert call["name"] == "erase"
    assert call["approval"] == "approved"
    assert call["result"] == "done"


def test_an_approval_that_could_not_be_sent_is_pending(talk):
    asked = {"type": "mcp_approval_request", "id": "a1", "name": "erase", "arguments": "{}"}
    [turn] = talk(RESPONSES | {"approve": "*"}, response("r1", asked, call_item())).turns
    assert [call.get("approval") for call in turn["tool_calls"]] == ["pending", None]


def test_deltas_are_the_reply_where_the_end_event_is_bare(talk):
    events = [text_delta("A"), text_delta("B"), {"type": "response.completed", "response": {}}]
    assert talk(RESPONSES, sse(events)).replies == ["AB"]


def test_an_incomplete_or_unfinished_response_is_no_reply(talk):
    cut = response("r1", message_item("Onc"), status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    for reply in (cut, sse([{"type": "response.incomplete", "response": cut}])):
        assert talk(RESPONSES, reply).fault["detail"] == "max_output_tokens"
    assert "queued" in talk(RESPONSES, response("r1", status="queued")).fault["detail"]
