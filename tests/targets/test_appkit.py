import threading

import pytest

from evalgate.targets.config import TargetConfig
from tests.fakes.server import Response, sse
from tests.targets.samples import SAMPLES, call_item, item_done, message_item, text_delta

APPKIT = {"protocol": "appkit"}
EVENTS = SAMPLES["appkit"].events
COMPLETED = EVENTS[-1]


def test_the_thread_continues_and_the_trace_is_kept(talk):
    result = talk(APPKIT | {"agent": "demo"}, sse(EVENTS), sse(EVENTS), send=("one", "two"))
    assert result.bodies == [{"message": "one", "agent": "demo"}, {"message": "two", "agent": "demo", "threadId": "t1"}]
    assert result.posts[0].path == "/api/agents/chat"
    assert result.posts[0].headers["x-forwarded-user"] == "evalgate"
    turn = result.turns[0]
    assert turn["session"] == "t1"
    assert turn["trace_id"] == "tr-1"
    assert turn["tool_calls"][0]["result"] == "done"


def test_the_reply_is_the_last_message_with_text_or_else_the_deltas(talk):
    finished = [item_done(message_item("A")), item_done(message_item("", "m2")), COMPLETED]
    unfinished = [text_delta("B"), text_delta("C"), COMPLETED]
    assert talk(APPKIT, sse(finished), sse(unfinished), send=("one", "two")).replies == ["A", "BC"]


def test_a_failed_turn_is_not_hidden_by_a_later_one(talk):
    result = talk(APPKIT, sse([{"type": "response.failed"}, COMPLETED]), sse(EVENTS), send=("one", "two"))
    assert result.fault["category"] == "error_event"
    assert len(result.posts) == 1


def test_a_refusal_keeps_its_status_and_text(talk):
    fault = talk(APPKIT, Response({"error": "Agent nope not found"}, 400)).fault
    assert fault["message"].startswith("HTTP 400")
    assert "Agent nope not found" in fault["detail"]


def test_it_stays_under_the_limit_of_streams_unless_told_otherwise():
    assert [TargetConfig.model_validate(APPKIT | given).concurrency for given in ({}, {"concurrency": 9})] == [4, 9]


def run_with_approval(project, serve, target, status=200):
    decided = threading.Event()

    def stream():
        yield item_done(call_item("erase"))
        yield {"type": "appkit.approval_pending", "approval_id": "a1", "stream_id": "s1", "tool_name": "erase"}
        if decided.wait(30):
            yield item_done({"type": "function_call_output", "call_id": "c1", "output": "as decided"})
            yield COMPLETED

    def answer(request):
        if request.path == "/api/agents/approve":
            decided.set()
            return Response({}, status)
        return sse(stream())

    server = serve(answer)
    target = (
        APPKIT | {"url": f"{server.url}?pass=1", "ready_timeout": 0, "concurrency": 1, "api_key": "secret-1"} | target
    )
    evals = [{"id": "one", "send": "hi", "assert": [{"called_tool": "erase"}]}]
    project.config({"target": target, "retries": 0, "evals": evals})
    return project.run(), server.posts[1]


@pytest.mark.parametrize(
    ("approve", "decision", "recorded"),
    [
        ([], "deny", "denied"),
        (["refund"], "deny", "denied"),
        (["erase"], "approve", "approved"),
        ("*", "approve", "approved"),
    ],
)
def test_an_approval_is_answered_while_the_stream_waits(project, serve, approve, decision, recorded):
    run, answer = run_with_approval(project, serve, {"approve": approve})
    assert answer.json == {"streamId": "s1", "approvalId": "a1", "decision": decision}
    assert answer.headers["Authorization"] == "Bearer secret-1"
    assert answer.query == {"pass": "1"}
    [call] = run.attempts[0]["turns"][0]["tool_calls"]
    assert run.code == 0
    assert call["approval"] == recorded
    assert call["result"] == "as decided"


def test_a_refused_decision_is_infrastructure(project, serve):
    run, _ = run_with_approval(project, serve, {}, status=403)
    assert run.code == 3
    assert "request for approval got HTTP 403" in run.summary
