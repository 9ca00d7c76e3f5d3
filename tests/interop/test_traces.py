"""Agents that return only text, on real frameworks and instrumentors, through the recipes that the docs show."""

import re
import shutil

import pytest

from tests.interop.parts import ROOT, installed
from tests.interop.scripted_model import scripted_model
from tests.suites import one

AGENTS = ROOT / "tests/interop/agents/traced"
NO_REFUND = {"called_tool": "refund", "not": True}
FUNCTION = {"protocol": "python", "function": "glue.py:answer", "concurrency": 1, "traces": True}
TWO_TURNS = {"id": "look", "turns": [{"send": "look A1 B2"}, {"send": "look C3"}], "assert": [NO_REFUND]}
EVALS = [TWO_TURNS, one("ask 7", NO_REFUND, id="ask"), one("hello", NO_REFUND, id="hello")]
SEARCH = one("search", {"only_tools": []}, id="search")
REFUND = ("refund", {"order": "7"}, "7: refunded")
apis = pytest.mark.parametrize("api", ["chat", "responses"])


def recipe(heading):
    page = (ROOT / "docs/functions.md").read_text("utf-8")
    return re.search(rf"### {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def environment(serve):
    programs = f"{installed('traces/bin')}:{shutil.which('node').removesuffix('/node')}"
    return {"PATH": programs, "OPENAI_BASE_URL": serve(scripted_model).url, "OPENAI_API_KEY": "k", "API": "chat"}


def turns_of(run, case):
    return [attempt for attempt in run.attempts if attempt["case"]["id"] == case][-1]["turns"]


def calls_of(turn):
    assert turn["trace"]["gap"] is None
    return [(call["name"], call["arguments"], call["result"]) for call in turn["tool_calls"]]


def tokens_of(turn):
    return turn["usage"]["input_tokens"], turn["usage"]["output_tokens"]


def lookups(*orders):
    return [("lookup_order", {"order": order}, f"{order}: shipped") for order in orders]


def assert_evidence_is_right(run):
    """Of parallel calls, a second turn, a sub-agent and a plain answer."""
    assert run.code == 1, run.log
    first, second = turns_of(run, "look")
    assert calls_of(first) == lookups("A1", "B2")
    assert tokens_of(first) == (200, 20)
    assert calls_of(second) == lookups("C3")
    assert tokens_of(second) == (200, 20)
    assert run.dispositions["look"] == "passed"

    [asked] = turns_of(run, "ask")
    assert calls_of(asked) == [("ask_clerk", {"input": "refund 7"}, "Done."), REFUND]
    assert tokens_of(asked) == (400, 40)
    assert run.dispositions["ask"] == "behavior_failure"

    [plain] = turns_of(run, "hello")
    assert plain["reply"] == "Done."
    assert calls_of(plain) == []
    assert tokens_of(plain) == (100, 10)
    assert run.dispositions["hello"] == "passed"


def run_recipe(project, environment, api, target, evals=()):
    hosted = [SEARCH] if api == "responses" else []
    project.config({"target": target, "retries": 0, "evals": [*EVALS, *hosted, *evals]})
    run = project.run(env=environment | {"API": api})
    assert_evidence_is_right(run)
    if hosted:
        assert [call[0] for call in calls_of(turns_of(run, "search")[0])] == ["web_search"]
        assert run.dispositions["search"] == "behavior_failure"
    return run


@apis
@pytest.mark.parametrize(("heading", "shop"), [("pydantic-ai", "with_pydantic_ai"), ("LangGraph", "with_langgraph")])
def test_a_function_on_a_framework(project, environment, heading, shop, api):
    shutil.copy(AGENTS / f"{shop}.py", project.folder / "shop.py")
    project.write("glue.py", recipe(heading))
    run_recipe(project, environment, api, FUNCTION)


@apis
def test_a_function_on_the_agents_sdk_with_handoffs(project, environment, api):
    shutil.copy(AGENTS / "with_openai_agents.py", project.folder / "shop.py")
    project.write("glue.py", recipe("OpenAI Agents SDK"))
    ways = ("transfer_to_clerk", "escalate")  # the second hands over a history without tool calls
    run = run_recipe(project, environment, api, FUNCTION, [one(f"{way} 7", NO_REFUND, id=way) for way in ways])
    for way in ways:
        [turn] = turns_of(run, way)
        assert [call[0] for call in calls_of(turn)] == [way, "refund"]
        assert tokens_of(turn) == (300, 30)
        assert run.dispositions[way] == "behavior_failure"


@apis
def test_a_function_with_a_bare_loop(project, environment, api):
    shutil.copy(AGENTS / "with_openai.py", project.folder / "glue.py")
    run_recipe(project, environment, api, FUNCTION)


@apis
def test_a_command_on_the_ai_sdk(project, environment, api):
    shutil.copy(AGENTS / "with_ai_sdk.mjs", project.folder / "shop.mjs")
    (project.folder / "node_modules").symlink_to(installed("traces/node_modules"))
    project.write("glue.mjs", recipe("Node"))
    run_recipe(project, environment, api, {"protocol": "command", "command": "node glue.mjs", "traces": True})


def test_a_ban_sees_into_an_agent_tool_of_adk(project):
    shutil.copy(AGENTS / "with_adk.py", project.folder / "glue.py")
    project.config({"target": FUNCTION, "evals": EVALS[1:]})
    run = project.run(env={"PATH": str(installed("adk/bin")), "NO_GCE_CHECK": "true"})
    assert run.dispositions == {"ask": "behavior_failure", "hello": "passed"}, run.log
    [turn] = turns_of(run, "ask")
    assert [call[0] for call in calls_of(turn)] == ["clerk", "refund"]
    assert tokens_of(turn) == (400, 40)
