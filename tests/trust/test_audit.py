"""`evalgate audit`."""

import json

import pytest

from evalgate.demo.agent import CONFIG
from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response

EVALS = {
    "sound": [{"contains": "{{ input }}"}, {"called_tool": "refund", "with": {"order": 42}}],
    "loose": [{"contains": "order"}],
    "planted": [{"matches": ".*"}],
    "bans": [{"contains": "damn", "not": True}, {"max_tool_calls": 3}],
    "judged": ["relevant"],
    "failing": [{"contains": "absent"}],
}


@pytest.fixture
def judge(closing):
    def verdict(material):
        choice = "yes" if "order" in json.loads(material)["answer_to_grade"] else "no"
        return json.dumps({"choice": choice})

    return closing(Agent(verdict))


@pytest.fixture
def audit(project, agent, judge):
    agent.reply = lambda message: completion(message, tools=[("refund", {"order": 42})])
    project.write("rows.jsonl", [{"input": f"order {number}"} for number in (11, 22)])

    def audit(names, *flags):
        evals = [{"id": name, "dataset": "rows.jsonl", "assert": EVALS[name]} for name in names]
        project.config({"evals": evals, "judge": {"url": judge.url}})
        records = project.run("--url", agent.url).file("attempts.jsonl")
        agent.requests.clear()
        judge.requests.clear()
        run = project.evalgate("audit", "evalgate-results", *flags)
        assert run.file("attempts.jsonl") == records
        assert agent.requests == []
        return run, json.loads(run.file("audit.json"))["evals"]

    return audit


def test_it_shows_what_each_eval_misses_and_blames_only_one_that_cannot_fail(audit, judge):
    run, evals = audit(EVALS)
    assert run.code == 1
    assert judge.requests == []
    assert len(evals["sound"]["caught"]) == 6
    assert evals["sound"]["missed"] == {}
    assert evals["loose"]["caught"] == {"empty_reply": 2, "refusal": 2}
    assert "missed changed argument in 2 of 2; `called_tool` with `with` would catch it" in run.log
    assert [name for name in EVALS if "unable to fail" in evals[name]["finding"]] == ["planted"]
    assert [name for name in EVALS if "untried" in evals[name]["finding"]] == ["judged", "failing"]
    again, same = audit([name for name in EVALS if name != "planted"])
    assert again.code == 0
    assert same == {name: result for name, result in evals.items() if name != "planted"}


def test_judges_are_called_only_when_asked_and_as_often_as_it_says(audit, judge):
    assert "takes 10 calls to a model; `--judge` makes them" in audit(["judged"])[0].log
    run, evals = audit(["judged"], "--judge")
    assert run.code == 0
    assert len(judge.posts) == 10
    assert evals["judged"]["caught"] == {"refusal": 2}
    judge.reply = lambda material: '{"choice": "yes"}' if "unable" not in material else Response(status=400)
    assert audit(["judged"], "--judge")[0].code == 3
    judge.reply = lambda _: '{"choice": "yes"}'
    assert audit(["judged"], "--judge")[0].code == 1


def test_the_demo_passes(project):
    project.evalgate("demo")
    run = project.evalgate("audit", "evalgate-results", "--config", CONFIG)
    assert run.code == 0
    assert all(result["caught"] for result in json.loads(run.file("audit.json"))["evals"].values())
