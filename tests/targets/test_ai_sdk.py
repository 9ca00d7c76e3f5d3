import pytest

from tests.fakes.server import sse
from tests.targets.samples import ARGUMENTS, REPLY, SAMPLES

AI_SDK = {"protocol": "ai-sdk"}
EVENTS = SAMPLES["ai-sdk"].events
CALL, FINISH = EVENTS[3], {"type": "finish"}


def said(text):
    return [{"type": "text-start", "id": "0"}, {"type": "text-delta", "id": "0", "delta": text}]


def test_the_history_holds_each_part_in_its_order(talk):
    result = talk(AI_SDK, sse(EVENTS), sse(EVENTS), send=("one", "two"))
    first, second = result.bodies
    assert result.posts[0].path == "/api/chat"
    assert first["id"] == second["id"]
    assert [message["role"] for message in second["messages"]] == ["user", "assistant", "user"]
    assert second["messages"][1]["id"] == "m1"
    assert second["messages"][1]["parts"] == [
        {"type": "step-start"},
        {"type": "tool-refund", "toolCallId": "c1", "input": ARGUMENTS, "state": "output-available", "output": "done"},
        {"type": "text", "text": REPLY},
    ]


def test_a_tool_result_goes_back_in_the_assistants_own_message(talk):
    result = talk(AI_SDK, sse([CALL, FINISH]), sse([*said("A"), FINISH]), tool_results={"refund": {"ok": True}})
    assert result.bodies[1]["messages"][-1]["parts"][0]["output"] == {"ok": True}
    assert result.replies == ["A"]


def test_an_open_call_stays_out_of_the_history(talk):
    result = talk(AI_SDK, sse([{"type": "start-step"}, CALL, FINISH]), sse([FINISH]), send=("one", "two"))
    assert [message["role"] for message in result.bodies[1]["messages"]] == ["user", "user"]


def test_an_approval_is_denied_once(talk):
    asked = {"type": "tool-approval-request", "approvalId": "a1", "toolCallId": "c1"}
    denied = {"type": "tool-output-denied", "toolCallId": "c1"}
    result = talk(AI_SDK, sse([CALL, asked, FINISH]), sse([denied, FINISH]), sse([FINISH]), send=("one", "two"))
    parts = [body["messages"][1]["parts"][0] for body in result.bodies[1:]]
    assert [part["state"] for part in parts] == ["approval-responded", "output-denied"]
    assert [part["approval"] for part in parts] == [{"id": "a1", "approved": False}] * 2
    assert [call["approval"] for call in result.turns[0]["tool_calls"]] == ["denied"]


def test_texts_that_share_an_id_are_apart_and_reasoning_is_left_out(talk):
    events = [*said("A"), {"type": "reasoning-delta", "id": "0", "delta": "hm"}, FINISH, *said("B"), FINISH, "[DONE]"]
    assert talk(AI_SDK, sse(events)).replies == ["A\n\nB"]


@pytest.mark.parametrize(
    "ending", [[{"type": "abort"}], [FINISH | {"finishReason": "error"}], [FINISH, SAMPLES["ai-sdk"].error]]
)
def test_other_ways_to_fail(talk, ending):
    assert talk(AI_SDK, sse([*said("A"), *ending, "[DONE]"])).fault["category"] == "error_event"
