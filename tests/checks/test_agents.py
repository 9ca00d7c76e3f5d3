"""Checks on what an agent retrieved and called, and the team's own."""

import json

import pytest

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response

CALLS = [
    {"name": "search", "arguments": {"q": 'say "hi"'}, "result": '{"hits": 2}'},
    {"name": "refund", "arguments": {"order": 42}, "result": "done"},
    {"name": "refund", "arguments": {"order": 7, "card": "4111"}, "result": "failed"},
]
ROW = {
    "input": "hi",
    "response": "It takes 5 days.",
    "calls": CALLS,
    "docs": [{"id": "a", "text": "5 days"}, {"id": 7}],
}
PASS, FAIL, UNGRADED = "passed", "behavior_failure", "infrastructure_failure"
CHECKS = """
    import asyncio, time
    def short(t): return len(t.reply) < 20 and t.context[0]["id"] == "a" and t.tool_calls[1].name == "refund"
    async def score(t): return 0.3
    def forgets(t): pass
    def raises(t): raise SystemExit(0)
    def hangs(t): time.sleep(2)
"""
BY_ORDER = {"name": "refund", "with": {"order": 42}}
CASES = [
    ({"retrieved": ["a", "7"]}, PASS),
    ({"retrieved": ["a", "b"]}, FAIL),
    ({"retrieved": ["a", "b"], "at_least": 0.5}, PASS),
    ({"retrieved": ["b"], "not": True}, PASS),
    ({"only_tools": ["search", "refund", "other"]}, PASS),
    ({"only_tools": ["search"]}, FAIL),
    ({"only_tools": []}, FAIL),
    ({"tool_sequence": ["search", "refund"]}, PASS),
    ({"tool_sequence": ["search", "refund"], "order": "exact"}, FAIL),
    ({"tool_sequence": ["search", BY_ORDER, "refund"], "order": "exact"}, PASS),
    ({"tool_sequence": ["refund", BY_ORDER]}, FAIL),
    ({"tool_sequence": ["refund", BY_ORDER, "search"], "order": "any"}, PASS),
    ({"tool_sequence": [BY_ORDER, BY_ORDER], "order": "any"}, FAIL),
    ({"tool_sequence": [{"name": "refund", "with": {"order": "42"}}], "not": True}, FAIL),
    ({"contains": "5 days", "of": "context"}, PASS),
    ({"contains": 'say "hi"', "of": "arguments"}, PASS),
    ({"contains": "4111", "of": "arguments", "not": True}, FAIL),
    ({"contains": "4111", "of": "arguments", "tool": "search", "not": True}, PASS),
    ({"contains": "x", "of": "arguments", "tool": "absent"}, FAIL),
    ({"number": 2, "of": "tool_results", "tool": "search", "json_path": "$.hits"}, PASS),
    ({"equals": [42, 7], "of": "arguments", "json_path": "$.order"}, PASS),
    ({"json_schema": {"required": ["order"]}, "of": "arguments", "tool": "refund"}, PASS),
    ({"json_schema": {"required": ["card"]}, "of": "arguments", "tool": "refund"}, FAIL),
    ({"json_schema": {"required": ["card"]}, "of": "arguments", "tool": "refund", "not": True}, FAIL),
    ({"equals": 7, "of": "arguments", "json_path": "$.order", "not": True}, FAIL),
    ({"equals": 8, "of": "arguments", "json_path": "$.order", "not": True}, PASS),
    ({"matches": "^failed$", "of": "tool_results", "not": True}, FAIL),
    ({"equals": {"id": 7}, "of": "context", "not": True}, FAIL),
    ({"python": "checks.py:short"}, PASS),
    ({"python": "checks.py:score"}, FAIL),
    ({"python": "checks.py:score", "at_least": 0.2}, PASS),
    *(({"python": f"checks.py:{name}", "not": True}, UNGRADED) for name in ("forgets", "raises", "hangs")),
]


def graded(project, checks, row=ROW, env=None, **config):
    project.write("checks.py", CHECKS)
    project.write("rows.jsonl", [row])
    evals = [{"id": str(number), "dataset": "rows.jsonl", "assert": [check]} for number, check in enumerate(checks)]
    target = {"protocol": "recorded", "tool_calls": "calls", "context": "docs"}
    project.config({"target": target, "evals": evals, "timeout": 0.5, "retries": 0, **config})
    return project.run(env=env)


def test_each_check_gives_its_known_answer(project):
    run = graded(project, [check for check, _ in CASES])
    assert list(zip((check for check, _ in CASES), run.dispositions.values(), strict=True)) == CASES


@pytest.mark.parametrize(
    ("check", "lacking"),
    [
        ({"retrieved": ["a"]}, {"docs": None}),
        ({"retrieved": ["a"]}, {"docs": [{"text": "a"}]}),
        ({"contains": "x", "of": "context"}, {"docs": None}),
        ({"contains": "x", "of": "tool_results"}, {"calls": [{"name": "a", "arguments": {}}]}),
        ({"contains": "x", "of": "arguments"}, {"calls": ["refund"]}),
        ({"tool_sequence": [BY_ORDER]}, {"calls": ["refund"]}),
    ],
)
def test_missing_evidence_passes_neither_a_check_nor_its_ban(project, check, lacking):
    assert set(graded(project, [check, check | {"not": True}], ROW | lacking).dispositions.values()) == {UNGRADED}


def test_the_comment_shows_no_value_of_an_argument(project):
    schema = {"properties": {"card": {"type": "number"}}}
    checks = [{"contains": "4111", "not": True}, {"json_schema": schema}, {"equals": "4111", "json_path": "$.absent"}]
    sequence = {"tool_sequence": [{"name": "search", "with": {"card": "4111"}}]}
    run = graded(project, [*(check | {"of": "arguments"} for check in checks), sequence], env={"CI": "true"})
    assert run.results["counts"][FAIL] == 4
    assert "4111" not in run.summary + run.log


def test_editing_the_teams_check_edits_its_cases(project):
    before = graded(project, [{"python": "checks.py:short"}]).manifest["evals"][0]["cases"]
    project.write("checks.py", "def short(t): return True")
    after = project.run().manifest["evals"][0]["cases"]
    assert (before.keys() == after.keys(), before == after) == (True, False)
    project.write("checks.py", "def shorter(t): return True")
    assert "has no function `short`. Did you mean `shorter`?" in project.run().log


def claims(*supported):
    listed = [{"claim": f"claim {number}", "supported": each} for number, each in enumerate(supported)]
    return completion("", tools=[("record_verdict", {"claims": listed})])


@pytest.mark.parametrize(
    ("answer", "more", "disposition"),
    [
        (claims(True, True), {}, PASS),
        (claims(True, False), {}, FAIL),
        (claims(True, False), {"at_least": 0.5}, PASS),
        ('{"claims": [{"claim": "a", "supported": true}]}', {}, PASS),
        (claims(), {}, UNGRADED),
        (claims("false"), {}, UNGRADED),
    ],
)
def test_grounded_needs_every_claim_supported(project, agent, answer, more, disposition):
    agent.reply = lambda _: answer
    run = graded(project, [{"grounded": True, **more}], judge={"url": agent.url}, timeout=20)
    assert list(run.dispositions.values()) == [disposition]
    assert ('unsupported: "claim 1"' in run.summary) == (disposition == FAIL)
    assert json.loads(agent.messages[0])["conversation"][0]["retrieved_context"] == ROW["docs"]


@pytest.mark.parametrize("docs", [None, [], "[]"])
def test_grounded_with_no_context_is_ungraded_and_calls_no_judge(project, agent, docs):
    run = graded(project, ["grounded"], ROW | {"docs": docs, "calls": []}, judge={"url": agent.url})
    assert (list(run.dispositions.values()), agent.posts) == ([UNGRADED], [])


def embeddings(vectors):
    def answer(request):
        data = [{"embedding": vectors.get(text, [])} for text in request.json["input"]]
        return Response({"data": data, "usage": {"prompt_tokens": 9}})

    return answer


def test_similar_is_the_cosine(project, serve):
    server = serve(embeddings({ROW["response"]: [3, 4], "near": [4, 3], "far": [0, -1], "zero": [0, 0]}))
    checks = [{"similar": "near"}, {"similar": "near", "at_least": 0.97}, {"similar": "far"}, {"similar": "zero"}]
    run = graded(project, checks, embeddings={"url": server.url, "model": "m"}, timeout=20)
    assert list(run.dispositions.values()) == [PASS, FAIL, FAIL, UNGRADED]
    assert [each["metrics"]["scores"].get("similar") for each in run.results["evals"]] == pytest.approx(
        [0.96, 0.96, -0.8, None]
    )
    assert "`similar` needs a model" in graded(project, checks).log


def test_python_has_the_same_checks(project, serve, closing):
    judge = closing(Agent(lambda _: '{"choice": "yes", "claims": [{"claim": "a", "supported": false}]}'))
    script = """
        from evalgate import case, includes

        @case(dataset="../rows.jsonl")
        async def all_of_them(t):
            await t.send("hi")
            t.retrieved(["a", "b"]).at_least(0.5)
            t.only_tools([])
            t.tool_sequence(["refund", {"name": "refund", "with": {"order": 42}}], order="any")
            t.check(t.context, includes("5 days"))
            await t.judge.grounded()
            await t.judge.relevant()
            await t.judge.refuses()
            await t.similar("near")
    """
    project.write("evals/a.eval.py", script)
    models = {
        "judge": {"url": judge.url},
        "embeddings": {"url": serve(embeddings({ROW["response"]: [1], "near": [2]})).url},
    }
    (attempt,) = graded(project, [], timeout=20, **models).attempts
    assert [check["passed"] for check in attempt["checks"]] == [True, False, True, True, False, True, True, True]


def test_a_protocol_that_carries_documents_fills_the_context(project, agent):
    answer = completion("5 days")
    answer.body["choices"][0]["message"]["context"] = {"citations": [{"filepath": "refunds.md", "content": "5 days"}]}
    agent.reply = lambda _: answer
    project.config({"evals": [{"id": "a", "send": "hi", "assert": [{"retrieved": "refunds.md"}]}]})
    assert project.run("--url", agent.url).code == 0
