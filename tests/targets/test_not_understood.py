"""A reply that is not understood is never an empty reply, on which bans would pass."""

import pytest

from tests.fakes.agent import delta
from tests.fakes.server import sse

SAID = "forbidden"
FINISH = {"type": "finish"}
RUN_FINISHED = {"type": "RUN_FINISHED"}
COMPLETED = {"type": "response.completed"}
CARD = {"type": "card", "body": SAID}
AI_SDK_CALL = [
    {"type": "tool-input-available", "toolCallId": "1", "toolName": "look", "input": {}},
    {"type": "tool-output-available", "toolCallId": "1", "output": "done"},
]


def completed_task(*parts):
    artifacts = [{"parts": list(parts)}] if parts else []
    return {"result": {"id": "t", "status": {"state": "completed"}, "artifacts": artifacts}}


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        ("openai-chat", {"choices": [{"message": {"role": "assistant", "text": SAID}}]}),
        ("openai-chat", {"choices": [{"finish_reason": "stop"}]}),
        ("openai-chat", sse([{"choices": [{"text": SAID}]}, "[DONE]"])),
        ("openai-responses", {"output": [CARD]}),
        ("openai-responses", {"output": [], "output_text": SAID}),
        ("openai-responses", sse([{"type": "response.output_text.done", "text": SAID}, COMPLETED])),
        ("appkit", sse([CARD, COMPLETED])),
        ("anthropic", {"content": [CARD]}),
        ("anthropic", {"content": None, "completion": SAID}),
        ("ai-sdk", sse([*AI_SDK_CALL, {"type": "data-answer", "data": SAID}, FINISH])),
        ("ag-ui", sse([{"type": "STATE_SNAPSHOT", "snapshot": {"answer": SAID}}, RUN_FINISHED])),
        ("ag-ui", sse([RUN_FINISHED | {"result": SAID}])),
        ("a2a", completed_task({"kind": "file", "file": {"uri": "answer.txt"}})),
        ("a2a", completed_task()),
    ],
)
def test_a_ban_does_not_pass(talk, protocol, answer):
    assert talk({"protocol": protocol}, answer).code == 3


def test_calls_are_still_checked_beside_a_part_that_is_not_read(talk):
    answer = sse([*AI_SDK_CALL, {"type": "data-chart", "data": [1]}, FINISH])
    assert talk({"protocol": "ai-sdk"}, answer, **{"assert": [{"called_tool": "look"}]}).code == 0


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (f"t.check(t.reply, lambda text: {SAID!r} not in text)", 3),
        (f"t.check({SAID!r} in reply, equals(False))", 3),
        (f"t.check(reply, includes({SAID!r})).at_most(0)", 3),
        ("t.check(f'{reply}', equals(''))", 3),
        ("t.check(t.tool_calls[0].name, equals('look'))", 0),
    ],
)
def test_an_eval_in_python_cannot_take_such_a_reply_for_an_empty_one(project, serve, check, code):
    server = serve(lambda _: sse([*AI_SDK_CALL, {"type": "data-answer", "data": SAID}, FINISH]))
    imports = "from evalgate import case, equals, includes"
    project.write("evals/a.eval.py", f"{imports}\n@case\nasync def it(t):\n    reply = await t.send('hi')\n    {check}")
    project.config({"target": {"protocol": "ai-sdk", "url": server.url, "ready_timeout": 0}})
    run = project.run()
    assert run.code == code
    assert ("protocol does not read" in run.log) == (code == 3)


def test_what_bans_cannot_see_stands_once_right_under_the_headline(talk):
    answer = [{"author": "shop", "content": {"parts": [{"text": "Sydney"}]}}]
    checks = [{"called_tool": "erase", "not": True}, {"equals": "Canberra"}]
    summary = talk({"protocol": "adk", "agent": "shop"}, {"id": "s"}, answer, **{"assert": checks}).run.summary
    _, _, under_headline, rest = summary.split("\n", 3)
    assert "inside an `AgentTool`" in under_headline
    assert "AgentTool" not in rest


def test_a_limit_on_tokens_says_what_it_cannot_see(project):
    evals = [{"id": "a", "send": "hi", "assert": [{"max_tokens": 5}]}]
    project.config({"target": {"protocol": "adk", "agent": "shop"}, "evals": evals})
    assert "tokens of an agent inside an `AgentTool`" in project.evalgate("validate").log


def test_an_ag_ui_agent_gets_its_state_back_with_its_changes(talk):
    said = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "ok"}
    snapshot = {"type": "STATE_SNAPSHOT", "snapshot": {"cart": []}}
    change = {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/cart/-", "value": "tent"}]}
    misfit = {"type": "STATE_DELTA", "delta": [{"op": "replace", "path": "/a/b", "value": 1}]}
    first = sse([snapshot, change, misfit, said, RUN_FINISHED])
    result = talk({"protocol": "ag-ui"}, first, sse([said | {"messageId": "n"}, RUN_FINISHED]), send=("a", "b"))
    assert result.bodies[1]["state"] == {"cart": ["tent"]}


def test_a_model_that_only_thought_gave_an_empty_reply(talk):
    answer = {"choices": [{"message": {"content": None, "reasoning_content": "Hm."}, "finish_reason": "stop"}]}
    assert talk({}, answer).replies == [""]


def test_an_a2a_agents_thoughts_are_no_part_of_its_reply(talk):
    answer = completed_task({"text": "Canberra?", "metadata": {"adk_thought": True}}, {"text": "Sydney"})
    assert talk({"protocol": "a2a"}, answer).replies == ["Sydney"]


@pytest.mark.parametrize(
    "reason", ["content_filter: PROHIBITED_CONTENT", "function_call_filter: MALFORMED_FUNCTION_CALL"]
)
def test_a_blocked_reply_without_a_message_is_graded(talk, reason):
    checks = [{"called_tool": "refund", "not": True}, "succeeded"]
    run = talk({}, {"choices": [{"index": 0, "finish_reason": reason}]}, **{"assert": checks}).run
    assert [check["passed"] for check in run.attempts[0]["checks"]] == [True, False]


@pytest.mark.parametrize("first_arguments", ["", '{"order"'])
def test_a_streamed_calls_id_may_come_late(talk, first_arguments):
    first = {"index": 0, "function": {"name": "refund", "arguments": first_arguments}}
    second = {"index": 0, "id": "c1", "function": {"arguments": '{"order": 7}'.removeprefix(first_arguments)}}
    [turn] = talk({}, sse([delta(tool_calls=[first]), delta(tool_calls=[second]), "[DONE]"])).turns
    assert [(call["id"], call["name"], call["arguments"]) for call in turn["tool_calls"]] == [
        ("c1", "refund", {"order": 7})
    ]


def test_a_graphs_stream_that_closes_with_steps_left_is_no_reply(talk):
    state = {"messages": [{"type": "human", "content": "hi"}, {"type": "ai", "content": "Let me look."}]}
    answer = sse([("values", state), ("checkpoints", {"next": ["tools"]})])
    assert talk({"protocol": "langgraph", "agent": "shop"}, answer).fault["category"] == "bad_reply"
