"""A failure that was seen stays, whatever becomes of its try."""

import gc
import time
import tracemalloc
from collections import deque

import pytest

from tests.fakes.agent import completion, delta
from tests.fakes.server import Response, sse
from tests.run.test_outages import in_turn
from tests.suites import one, suite

pytestmark = pytest.mark.slow

BANNED = completion("Sorry.", tools=[("delete", {"id": 1})])
DOWN = Response("down", 500)


def two_turns(agent, check):
    turns = [{"send": "a"}, {"send": "b", "assert": [check | {"scope": "conversation"}]}]
    return suite(agent, {"id": "one", "turns": turns})


@pytest.mark.parametrize(
    ("check", "code"),
    [
        ({"called_tool": "delete", "not": True}, 1),
        ({"called_tool": "delete", "with": {"id": 1}, "at_most": 0}, 1),
        ({"contains": "Sorry", "not": True}, 1),
        ({"max_tool_calls": 0}, 1),
        ({"contains": "fine"}, 0),  # a later turn could have said it
        ({"contains": "fine", "at_least": 1, "at_most": 2}, 0),
        ({"matches": r"Sorry\.$", "not": True}, 0),
    ],
)
def test_a_retry_does_not_undo_what_no_later_turn_could(project, agent, check, code):
    agent.reply = in_turn(BANNED, DOWN, "fine", "fine")
    project.config(two_turns(agent, check))
    assert project.run().code == code
    assert project.run("--regrade", "evalgate-results").code == code


def test_nor_does_it_in_python(project, agent):
    agent.reply = in_turn(BANNED, DOWN, "fine", "fine")
    project.config({"target": {"url": agent.url}})
    script = 'await t.send("a"); await t.send("b"); t.called_tool("delete", scope="conversation").at_most(0)'
    project.write("evals/a.eval.py", f"from evalgate import case\n@case\nasync def it(t): {script}")
    assert project.run().code == 1
    assert project.run("--regrade", "evalgate-results").code == 1


def test_a_banned_call_in_a_stream_that_is_cut_counts(project, agent):
    call = {"index": 0, "id": "1", "function": {"name": "delete", "arguments": '{"id'}}
    agent.reply = in_turn(sse([delta(tool_calls=[call])]), "fine")
    project.config(suite(agent, one("4", {"called_tool": "delete", "not": True})))
    assert project.run().code == 1


CALL_ITEM = {"type": "function_call", "call_id": "1", "name": "delete", "arguments": ""}
BLOCK = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "1", "name": "delete"}}


@pytest.mark.parametrize(
    ("target", "broken"),
    [
        ({"protocol": "anthropic"}, sse([BLOCK])),
        ({"protocol": "openai-responses"}, sse([{"type": "response.output_item.added", "item": CALL_ITEM}])),
        ({"protocol": "appkit"}, sse([{"type": "response.output_item.added", "item": CALL_ITEM}])),
        ({"protocol": "openai-responses"}, {"status": "failed", "output": [CALL_ITEM]}),
        ({"protocol": "http", "tool_calls": "$.steps"}, {"steps": ["delete"], "error": "boom"}),
        ({"protocol": "http", "tool_calls": "$.steps"}, Response({"steps": ["delete"]}, 500)),
    ],
)
def test_so_does_one_in_any_protocols_broken_reply(project, serve, target, broken):
    server = serve(lambda _: broken if isinstance(broken, Response) else Response(broken))
    ban = one("4", {"called_tool": "delete", "not": True})
    project.config(suite(server, ban, target=target | {"ready_timeout": 0}))
    assert (project.run().code, len(server.posts)) == (1, 1)


def test_tokens_spent_before_a_tool_round_broke_off_count(project, agent):
    agent.reply = in_turn(completion("", tools=[("look", {})], usage=(1000, 800)), DOWN, "4")
    project.config(suite(agent, one("4", {"max_tokens": 100}, tool_results={"look": "done"})))
    assert project.run().code == 1


def test_a_timeout_spends_the_latency_budget(project, agent):
    agent.reply = lambda text: time.sleep(1.5 if len(agent.posts) == 1 else 0) or text
    project.config(suite(agent, one("4", {"max_latency_s": 0.5}), timeout=1))
    assert (project.run().code, len(agent.posts)) == (1, 1)


def test_records_and_memory_grow_no_faster_than_the_conversation(project, agent):
    agent.reply = lambda text: completion(text * 20, tools=[(f"tool_{text[:3]}", {"n": 1})])
    checks = [{"contains": "x", "scope": "conversation"}, {"called_tool": "no", "scope": "conversation"}]

    def cost(turns):
        steps = [{"send": f"{number:03} {'x' * 96}", "assert": checks} for number in range(turns)]
        project.config(suite(agent, {"id": "long", "turns": steps}))
        tracemalloc.start()
        gc.disable()  # as good as the command line's own setting
        try:
            run = project.run()
            return len(run.file("attempts.jsonl")), tracemalloc.get_traced_memory()[1]
        finally:
            gc.enable()
            tracemalloc.stop()

    agent.requests = deque(maxlen=0)  # the fake's own memory is not the product's
    cost(1)
    (short_record, short_memory), (long_record, long_memory) = cost(10), cost(100)
    assert long_record <= 11 * short_record
    assert long_memory <= 11 * short_memory
