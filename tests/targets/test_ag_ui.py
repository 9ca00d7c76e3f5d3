from tests.fakes.server import sse
from tests.targets.samples import HALVES, REPLY, SAMPLES

AG_UI = {"protocol": "ag-ui"}
EVENTS = SAMPLES["ag-ui"].events
CALL, FINISHED = EVENTS[1:5], {"type": "RUN_FINISHED"}
SPELLED_CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "".join(HALVES)}}
HISTORY = [
    {"id": "m0", "role": "assistant", "toolCalls": [SPELLED_CALL]},
    {"id": "o1", "role": "tool", "toolCallId": "c1", "content": "done"},
    {"id": "m1", "role": "assistant", "content": REPLY},
]


def test_messages_and_state_go_back_on_the_same_thread(talk):
    events = [{"type": "STATE_SNAPSHOT", "snapshot": {"cart": 1}}, *EVENTS]
    first, second = talk(AG_UI, sse(events), sse([FINISHED]), send=("one", "two")).bodies
    assert second["threadId"] == first["threadId"]
    assert second["state"] == {"cart": 1}
    assert second["runId"] != first["runId"]
    assert second["messages"][:4] == [*first["messages"], *HISTORY]


def test_a_front_end_tool_gets_its_result(talk):
    tools = [{"name": "refund", "description": "", "parameters": {}}]
    replies = sse([*CALL, FINISHED]), sse(EVENTS[6:])
    result = talk(AG_UI | {"body": {"tools": tools}}, *replies, tool_results={"refund": "ok"})
    answer = result.bodies[1]["messages"][-1]
    assert answer["role"] == "tool"
    assert answer["toolCallId"] == "c1"
    assert answer["content"] == "ok"
    assert result.bodies[1]["tools"] == tools
    assert result.replies == [REPLY]


def test_an_open_call_stays_out_of_the_history(talk):
    result = talk(AG_UI, sse([*CALL, FINISHED]), sse([FINISHED]), send=("one", "two"))
    assert [message["role"] for message in result.bodies[1]["messages"]] == ["user", "user"]


def test_chunks_without_an_id_continue_the_one_before(talk):
    events = [
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m1", "delta": "A"},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "B"},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c1", "toolCallName": "refund", "delta": HALVES[0]},
        {"type": "TOOL_CALL_CHUNK", "delta": HALVES[1]},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m2", "role": "system", "delta": "not the agent's"},
        FINISHED,
    ]
    [turn] = talk(AG_UI, sse(events)).turns
    assert turn["reply"] == "AB"
    assert turn["tool_calls"][0]["arguments"] == {"order": 42}


def test_a_snapshot_adds_only_what_was_not_streamed(talk):
    earlier = [{"id": "e1", "role": "assistant", "content": "Old."}, {"id": "u1", "role": "user", "content": "hi"}]
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": [*earlier, *HISTORY]}
    for streamed in ([], EVENTS[:-1]):
        [turn] = talk(AG_UI, sse([*streamed, snapshot, FINISHED])).turns
        assert turn["reply"] == REPLY
        assert [call["result"] for call in turn["tool_calls"]] == ["done"]


def test_an_interrupt_on_a_call_is_denied(talk):
    outcome = {"type": "interrupt", "interrupts": [{"id": "i1", "reason": "tool_call", "toolCallId": "c1"}]}
    result = talk(AG_UI, sse([*CALL, FINISHED | {"outcome": outcome}]), sse([FINISHED]))
    assert result.bodies[1]["resume"] == [{"interruptId": "i1", "status": "resolved", "payload": {"approved": False}}]


def test_a_cancelled_run_is_no_reply(talk):
    assert talk(AG_UI, sse([FINISHED | {"outcome": {"type": "cancelled"}}])).fault["category"] == "error_event"
