"""Microsoft's own evaluators score our requests. Only their judge is scripted."""

import json
from pathlib import Path

import httpx2
import pytest

from tests.fakes.agent import completion
from tests.fakes.foundry_items import WEATHER, Answer
from tests.fakes.server import Response
from tests.foundry.team import CLOUD, DIRECT, last_attempts
from tests.interop.parts import installed
from tests.interop.servers import running

RULES, DOCUMENT, RESULT = "Never promise sunshine.", "Oslo has snow until March.", "minus three degrees"
REPLY, DESCRIBED = "It is cold in Oslo.", WEATHER["description"]
DOCUMENTS = {
    "retrieval_ground_truth": [{"document_id": "a", "query_relevance_label": 4}],
    "retrieved_documents": [{"document_id": "a", "relevance_score": 0.9}],
}
ROW = {
    "query": "Weather in Oslo?",
    "expected": REPLY,
    "context": DOCUMENT,
    "expected_actions": ["weather"],
    **DOCUMENTS,
}
# What each one's judge must get to see. The first of them give 1 to 5, and the rest 0 or 1.
FIVE_POINTS = {
    **dict.fromkeys(("coherence", "relevance", "fluency", "similarity", "response_completeness"), (REPLY,)),
    "groundedness": (REPLY, DOCUMENT),
    "retrieval": (DOCUMENT,),
    "intent_resolution": (REPLY,),
    "tool_call_accuracy": ("Oslo", DESCRIBED),
}
BINARY = {
    "task_adherence": (RULES, REPLY, RESULT),
    "task_completion": (RULES, REPLY, RESULT),
    "tool_selection": (DESCRIBED,),
    "tool_input_accuracy": ("Oslo", DESCRIBED),
    "tool_output_utilization": (REPLY, RESULT),
    "tool_call_success": (RESULT,),
}
COMPUTED = ["f1_score", "bleu_score", "gleu_score", "meteor_score", "rouge_score", "task_navigation_efficiency"]
DOCUMENT_RETRIEVAL = {
    "init_parameters": {"required": []},
    "data_schema": {"properties": {name: {} for name in DOCUMENTS}, "required": list(DOCUMENTS)},
    "metrics": {"document_retrieval": {"type": "continuous", "min_value": 0, "max_value": 1}},
}


@pytest.fixture(scope="module")
def evaluators(tmp_path_factory):
    script = Path(__file__).parent / "agents/azure_evaluators.py"
    with running([installed("evaluators/bin/python"), script, "{port}"], tmp_path_factory.mktemp("evaluators")) as url:
        yield url


@pytest.fixture
def prompts(foundry, serve, evaluators):
    """Puts the evaluators behind the fake. Gives what their judges were asked, by the judge's name."""
    asked = {}

    def judge(request):
        asked[name := request.json["model"]] = json.dumps(request.json["messages"])
        verdict = {"score": 1 if name in BINARY else 5, "reason": "it is so", "status": "completed", "properties": {}}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        return Response(completion(json.dumps(verdict)).body | {"usage": usage})

    def evaluate(criteria, rows):
        body = {"criteria": criteria, "rows": rows, "judge": judge_url}
        return httpx2.post(evaluators, json=body, timeout=200, trust_env=False).json()

    judge_url, foundry.evaluate = serve(judge).url, evaluate
    foundry.reply = lambda *_: Answer(REPLY, [("weather", {"city": "Oslo"})], result=RESULT)
    return asked


def judged(name):
    return {"foundry": name, "with": {"deployment_name": name}}


def checks_of(run):
    [attempt] = last_attempts(run).values()
    return attempt["checks"]


@pytest.mark.parametrize("kind", ["http", "direct", "cloud"])
def test_every_evaluator_accepts_our_request_and_its_judge_sees_the_evidence(team, foundry, serve, prompts, kind):
    foundry.agents["support"]["3"]["instructions"] = RULES
    foundry.customs["builtin.document_retrieval"] = DOCUMENT_RETRIEVAL
    answer = {"text": REPLY, "steps": [{"name": "weather", "args": {"city": "Oslo"}, "result": RESULT}]}
    http = {
        "protocol": "http",
        "url": serve(lambda _: Response(answer)).url,
        "reply": "$.text",
        "tool_calls": "$.steps",
    }
    row, each = ROW, None
    if kind == "http":
        messages = [{"role": "system", "content": RULES}, {"role": "user", "content": ROW["query"]}]
        row, http["body"] = ROW | {"query": messages, "tool_definitions": [WEATHER]}, "{{ messages }}"
    elif kind == "direct":
        each = {"tool_results": {"weather": RESULT}}
    checks = [*map(judged, FIVE_POINTS | BINARY), *({"foundry": name} for name in [*COMPUTED, "document_retrieval"])]
    target = {"http": http, "direct": DIRECT, "cloud": CLOUD}[kind]
    run = team.write(*checks, rows=[row], target=target, each=each).run()
    assert [(check["name"], check["reason"]) for check in checks_of(run) if not check["passed"]] == []
    assert (run.code, len(checks_of(run))) == (0, 22)
    unseen = [
        (name, text) for name, texts in (FIVE_POINTS | BINARY).items() for text in texts if text not in prompts[name]
    ]
    assert unseen == []


@pytest.mark.parametrize("target", [DIRECT, CLOUD])
def test_a_call_of_an_undefined_tool_is_never_green(team, foundry, prompts, target):
    foundry.reply = lambda *_: Answer("Done.", [("delete_account", {})])
    checks = map(judged, ("tool_call_accuracy", "tool_selection", "tool_input_accuracy"))
    run = team.write(*checks, {"max_tool_calls": 1}, target=target).run()
    assert (run.code, prompts) == (3, {})
    assert ["called delete_account" in check["reason"] for check in checks_of(run)[:3]] == [True] * 3


def test_an_mcp_call_is_graded_by_the_definition_that_its_server_listed(team, foundry, prompts):
    listed = {"type": "mcp_list_tools", "id": "l", "tools": [{"name": "look", "description": "Looks an order up."}]}
    foundry.reply = lambda *_: Answer(
        REPLY, items=[listed, {"type": "mcp_call", "id": "c", "name": "look", "arguments": "{}"}]
    )
    assert team.write(judged("tool_call_accuracy"), target=DIRECT).run().code == 0
    assert "Looks an order up." in prompts["tool_call_accuracy"]


@pytest.mark.parametrize(("target", "each"), [(DIRECT, {"tool_results": {"weather": RESULT}}), (CLOUD, None)])
def test_without_a_context_groundedness_sees_the_tools_results(team, prompts, target, each):
    assert team.write(judged("groundedness"), target=target, each=each).run().code == 0
    assert RESULT in prompts["groundedness"]


def test_rouges_recall_is_held_to_its_threshold(team, foundry, prompts):
    foundry.reply = lambda *_: "one two three four"
    rows = [{"query": "Count.", "expected": "one two three four five six seven"}]
    checks = ({"foundry": "rouge_score", "with": {"recall_threshold": mark}} for mark in (0.95, 0.55))
    assert [check["passed"] for check in checks_of(team.write(*checks, rows=rows).run())] == [False, True]


def test_a_tool_that_an_evaluator_cannot_grade_is_named(team, foundry, prompts):
    foundry.reply = lambda *_: Answer(
        REPLY, items=[{"type": "web_search_call", "id": "w", "action": {"query": "Oslo"}}]
    )
    run = team.write(judged("tool_call_success"), target=DIRECT).run()
    assert (run.code, "cannot grade calls of that tool" in run.summary, "Foundry User" in run.log) == (3, True, False)
