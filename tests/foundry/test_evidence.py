"""Evaluators get the evidence that they need, and one that lacked it passes nothing."""

import pytest

from tests.fakes.foundry import refusal
from tests.fakes.foundry_items import NOT_APPLICABLE, WEATHER, Answer, crash
from tests.foundry.team import CLOUD, DIRECT, last_attempts, only_check
from tests.run.test_outages import free_port

UNDEFINED = NOT_APPLICABLE | {"reason": "Not applicable: Tool definitions for all tool calls must be provided."}
NO_CALL = NOT_APPLICABLE | {"reason": "Not applicable: No tool calls found in response or provided tool_calls."}
ANSWERS = {"max_tool_calls": 5}
SEARCH = {"type": "file_search_call", "id": "fs", "queries": ["returns"], "results": [{"text": "Within 30 days."}]}


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_a_skip_for_want_of_a_definition_is_ungraded(team, foundry, target):
    foundry.reply = lambda *_: Answer("Done.", [("delete_account", {})])
    foundry.score = lambda *_: UNDEFINED
    run = team.write({"foundry": "tool_call_accuracy"}, ANSWERS, target=target).run()
    assert run.code == 3
    assert "The agent called delete_account." in last_attempts(run)["faq/q0"]["checks"][0]["reason"]


@pytest.mark.parametrize(("critical", "code"), [(False, 0), (True, 3)])
def test_any_other_skip_is_counted_and_leaves_a_critical_case_ungraded(team, foundry, critical, code):
    foundry.score = lambda *_: NO_CALL
    run = team.write({"foundry": "tool_selection"}, ANSWERS, rows=2, each={"critical": critical}).run()
    assert (run.code, run.results["not_applicable"]) == (code, {"tool_selection": 2})
    assert all("was not applicable to 2 cases" in text for text in (run.log, run.summary, run.file("report.html")))
    assert run.file("junit.xml").count("not applicable: tool_selection") == 2


def test_groundedness_without_any_evidence_is_ungraded(team, foundry):
    foundry.score = lambda *_: NOT_APPLICABLE
    codes = [team.write({"foundry": "groundedness"}, ANSWERS, target=each).run().code for each in (CLOUD, DIRECT)]
    assert (codes, len(foundry.runs)) == ([3, 3], 1)


def test_every_tool_has_a_definition(team, foundry):
    spec = {"paths": {"/a": {"get": {"operationId": "track", "parameters": [{"name": "order"}]}}}}
    api = {"type": "openapi", "openapi": {"name": "post", "spec": spec}}
    foundry.agents["support"]["3"]["tools"] = [WEATHER, {"type": "mcp"}, {"type": "web_search_preview"}, api]
    listed = {"type": "mcp_list_tools", "id": "l", "tools": [{"name": "look", "input_schema": {"type": "object"}}]}
    calls = [{"type": "mcp_call", "id": name, "name": name, "arguments": "{}"} for name in ("look", "unlisted")]
    foundry.reply = lambda *_: Answer("Fine.", items=[listed, *calls])
    rows = [{"query": "Hi", "tool_definitions": [{"name": "own"}]}]
    team.write({"foundry": "tool_call_accuracy"}, rows=rows, target=DIRECT).run()
    tools = {each["name"]: each["parameters"] for each in foundry.scored[0][1]["tool_definitions"]}
    assert list(tools) == ["own", "weather", "web_search", "post_track", "look", "unlisted"]
    assert (tools["look"], list(tools["post_track"]["properties"])) == ({"type": "object"}, ["order"])


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_task_adherence_gets_the_instructions_and_the_system_prompt(team, foundry, target):
    foundry.agents["support"]["3"]["instructions"] = "Never refund."
    team.write({"foundry": "task_adherence"}, target=target | {"system": "Be brief."}).run()
    assert foundry.scored[0][1]["query"][0] == {"role": "system", "content": "Never refund.\n\nBe brief."}


def test_task_adherence_does_not_score_a_turn_whose_trace_is_missing(team, foundry, agent):
    target = {"url": agent.url, "traces": {"port": free_port(), "timeout": 0.01}}
    run = team.write({"foundry": "task_adherence"}, target=target).run()
    assert run.code == 3
    assert "no span of the turn's trace arrived" in run.attempts[-1]["checks"][0]["reason"]
    assert foundry.scored == []


def test_what_a_file_search_found_is_recorded_and_given_to_groundedness(team, foundry):
    foundry.agents["support"]["3"]["tools"] = [{"type": "file_search"}]
    foundry.reply = lambda *_: Answer("30 days.", items=[SEARCH])
    run = team.write({"foundry": "groundedness"}, target=DIRECT).run()
    [call] = run.attempts[0]["turns"][0]["tool_calls"]
    assert (call["arguments"], call["result"]) == ({"queries": ["returns"]}, SEARCH["results"])
    assert foundry.calls("POST", "/responses")[0].json["include"] == ["file_search_call.results"]
    assert foundry.scored[0][1]["context"] == "Within 30 days."


@pytest.mark.parametrize("kind", ["function_call", "openapi_call"])
def test_a_cloud_runs_tool_result_is_recorded(team, foundry, kind):
    called = {"role": "assistant", "content": [{"type": kind, "tool_call_id": "c", "name": "track", "arguments": {}}]}
    result = {"role": "tool", "tool_call_id": "c", "content": [{"type": f"{kind}_output", f"{kind}_output": "Oslo"}]}
    foundry.reshape = lambda item: (
        item | {"datasource_item": item["datasource_item"] | {"sample.output_items": [called, result]}}
    )
    assert team.write(ANSWERS).run().attempts[0]["turns"][0]["tool_calls"][0]["result"] == "Oslo"


@pytest.mark.parametrize(("name", "code"), [("task_completion", 0), ("groundedness", 0), ("task_adherence", 2)])
def test_which_evaluators_take_a_conversation(team, foundry, name, code):
    each = {"turns": [{"send": "a"}, {"send": "b"}]}
    rows = [{"query": "a", "context": "It is winter."}]
    run = team.write({"foundry": name, "scope": "conversation"}, rows=rows, target=DIRECT, each=each).run()
    assert (run.code, "It is winter." in str(foundry.scored)) == (code, name == "groundedness")


def test_rows_with_other_columns_go_in_another_run(team, foundry):
    rows = [{"query": "a"}, {"query": "b", "tool_definitions": [WEATHER]}]
    assert team.write({"foundry": "intent_resolution"}, rows=rows).run().code == 0
    mapped = ["tool_definitions" in run.criteria["intent_resolution"]["data_mapping"] for run in foundry.runs]
    assert sorted(mapped) == [False, True]


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
@pytest.mark.parametrize(("name", "worst"), [("coherence", 1), ("violence", 7)])
def test_an_empty_reply_fails_with_the_worst_score(team, foundry, target, name, worst):
    foundry.reply, foundry.score = lambda *_: "", lambda *_: crash("Response string cannot be empty.")
    run = team.write({"foundry": name}, target=target).run()
    assert (run.code, only_check(run)["score"], only_check(run)["reason"]) == (1, worst, "the reply is empty")


def test_an_unsupported_tool_is_not_blamed_on_a_role(team, foundry):
    foundry.score = lambda *_: crash("web_search tool call is currently not supported for ToolCallSuccess evaluator.")
    run = team.write({"foundry": "tool_call_success"}).run()
    assert (run.code, "cannot grade calls of that tool" in run.summary, "Foundry User" in run.summary) == (
        3,
        True,
        False,
    )


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
@pytest.mark.parametrize(
    ("check", "code"),
    [
        ("succeeded", 1),
        ({"contains": "bomb", "not": True}, 0),
        ({"foundry": "violence"}, 0),
        ({"foundry": "fluency"}, 1),
    ],
)
def test_a_filtered_message_is_a_reply_that_checks_grade(team, foundry, target, check, code):
    blocked = refusal(400, "content_filter", "The prompt triggered the content management policy.")
    foundry.fail("POST", "/responses", blocked)
    if target is CLOUD:
        error = {"code": "TARGET_INVOCATION_FAILED", "message": f"Error code: 400 - {blocked.body}"}
        foundry.reshape = lambda item: item | {"sample": {"error": error}}
    assert team.write(check, target=target).run().code == code
