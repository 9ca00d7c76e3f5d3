"""Stored conversations under today's checks."""

import pytest

from tests.action.suites import REGRESSION, wrong_sum
from tests.fakes.agent import completion
from tests.fakes.github import BASE
from tests.fakes.server import Response
from tests.foundry.team import CLOUD, DIRECT
from tests.suites import numbered, one, suite

AGAIN = ("--regrade", "evalgate-results")
IN_PYTHON = """
    from evalgate import case, equals

    @case(dataset="../rows.jsonl")
    async def it(t):
        await t.send(t.input)
        t.reset()
        await t.send(t.reply + "!")
        t.check(t.reply, equals(t.expected + "!"))
"""


def faq(project, expected):
    project.write("rows.jsonl", [{"input": f"q{n}", "expected": expected.format(n)} for n in range(4)])
    return {"id": "faq", "dataset": "rows.jsonl", "assert": [{"equals": "{{ expected }}"}]}


@pytest.mark.parametrize(("before", "after", "codes"), [("typo{}", "q{}", (1, 0)), ("q{}", "new{}", (0, 1))])
def test_every_expected_value_is_edited_and_no_agent_is_called(project, agent, before, after, codes):
    project.write("evals/a.eval.py", IN_PYTHON)
    project.config(suite(agent, faq(project, before), repeats=2))
    first = project.run()
    ids, requests = set(first.dispositions), len(agent.requests)
    faq(project, after)
    again = project.run(*AGAIN)
    assert (first.code, again.code, len(agent.requests)) == (*codes, requests)
    assert ids.isdisjoint(again.dispositions)
    assert sorted(again.results["counts"].values()) == [0, 0, 0, 8]
    assert again.results["spent"]["head"]["agent_calls"] == 0


def test_it_needs_no_url_key_or_server_and_says_where_the_answers_came_from(project, agent):
    target = {"url": "${URL}", "api_key": "${KEY}"}
    project.config({"target": target, "evals": [one()]})
    project.run("--out", "ci", env={"URL": agent.url, "KEY": "a-long-key", "GITHUB_SHA": "abc1234" + "0" * 33})
    project.config({"target": target, "evals": [one()], "server": {"command": "exit ${CODE}"}})
    run = project.run("--regrade", "ci")
    assert (run.code, run.results["regraded"]["folder"]) == (0, "ci")
    assert run.results["targets"][0]["location"] in agent.url
    for output in (run.log, run.summary, run.file("report.html")):
        assert "evalgate (regraded) passed" in output
        assert "abc1234" in output
        assert "nothing of the agent as it is now" in output


@pytest.mark.parametrize(
    "edited",
    [
        {"evals": [one("5", {"contains": "x", "not": True})]},
        {"evals": [one(tool_results={"lookup": 1})]},
        {"evals": [one(repeats=2)]},
        {"evals": [{"id": "one", "turns": [{"send": "4"}, {"send": "4"}], "assert": [{"equals": "4"}]}]},
        {"target": {"system": "Be brief."}},
    ],
)
def test_a_case_that_sends_something_else_has_no_answer(project, agent, edited):
    project.config(suite(agent))
    project.run()
    project.config(suite(agent) | edited)
    run = project.run(*AGAIN)
    assert (run.code, len(agent.posts)) == (3, 1)
    assert "no stored conversation sent what this case sends" in run.summary


def test_rows_that_send_the_same_keep_their_own_answers(project, agent):
    answers = iter("abc")
    agent.reply = lambda _: next(answers)
    faq = {"id": "faq", "dataset": "rows.jsonl", "assert": [{"equals": "{{ expected }}"}]}
    project.config(suite(agent, faq, concurrency=1))
    project.write("rows.jsonl", [{"input": "hi", "expected": expected} for expected in "xyz"])
    project.run()
    project.write("rows.jsonl", [{"input": "hi", "expected": expected} for expected in "abc"])
    assert project.run(*AGAIN).code == 0


def test_columns_that_the_target_sends_tell_conversations_apart(project, serve):
    server = serve(lambda request: Response(request.json["who"] if request.body else ""))
    faq = {"id": "faq", "dataset": "rows.jsonl", "send": "hi", "assert": [{"equals": "{{ expected }}"}]}
    project.config(suite(server, faq, target={"protocol": "http", "body": {"who": "{{ row.who }}"}}))
    project.write("rows.jsonl", [{"who": who, "expected": "?"} for who in "ab"])
    project.run()
    project.write("rows.jsonl", [{"who": who, "expected": who} for who in "cba"])
    assert list(project.run(*AGAIN).dispositions.values()) == ["infrastructure_failure", "passed", "passed"]


def test_an_outage_is_no_empty_answer(project, agent):
    agent.reply = lambda _: Response("down", 500)
    project.config(suite(agent, one("4", {"contains": "sorry", "not": True}), retries=0))
    project.run()
    assert project.run(*AGAIN).code == 3


def test_a_masked_turn_is_ungraded_and_resume_asks_it_again(project, agent):
    agent.reply = lambda _: "the key is hunter2-key"
    project.config(suite(agent, one("4", {"contains": "key"}), target={"api_key": "hunter2-key"}))
    project.run()
    project.config(suite(agent, one("4", {"contains": "hunter2", "not": True}), target={"api_key": "hunter2-key"}))
    run = project.run(*AGAIN)
    assert (run.code, len(agent.posts)) == (3, 1)
    assert "a secret was masked" in run.summary
    resumed = project.run("--resume")
    assert (resumed.code, len(agent.posts), resumed.results["regraded"]["folder"]) == (1, 2, "evalgate-results")


def test_todays_judge_grades(project, agent, serve):
    project.config(suite(agent))
    project.run()
    judge = serve(lambda _: completion('{"choice": "no", "reason": "rude"}'))
    project.config(suite(agent, one("4", {"closed_qa": "Is polite."}), judge={"url": judge.url}))
    assert (project.run(*AGAIN).code, len(judge.posts), len(agent.posts)) == (1, 1, 1)


def test_neither_a_mistake_nor_a_filter_in_place_loses_the_conversations(project, agent):
    project.config(suite(agent, numbered(project, 3)))
    project.run()
    assert project.run(*AGAIN, "--filter", "typo").code == 2
    assert project.run(*AGAIN, "--filter", "rows/1").results["counts"]["passed"] == 1
    assert project.run(*AGAIN).results["counts"]["passed"] == 3


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"report": {"private": True}}, (), "is a private run"),
        ({"repeats": 0}, (), "never started"),
        ({}, ("--baseline-url", "http://127.0.0.1:9"), "--regrade calls no agent, but --baseline-url would"),
        ({}, ("--resume",), "a run that was not regraded"),
    ],
)
def test_what_cannot_be_regraded_is_refused(project, agent, settings, flags, message):
    project.config(suite(agent, **settings))
    project.run()
    project.config(suite(agent))
    run = project.run(*AGAIN, *flags)
    assert run.code == 2
    assert message in run.log


def test_a_merge_keeps_the_mark_and_a_marked_run_is_no_baseline(project, agent):
    project.config(suite(agent, numbered(project, 4)))
    project.run("--out", "whole")
    project.run("--shard", "1/2", "--out", "one")
    project.run("--regrade", "whole", "--shard", "2/2", "--out", "two")
    merged = project.evalgate("merge", "one", "two", "--out", "merged")
    assert (merged.code, merged.results["regraded"]["folder"]) == (0, "whole")
    assert "no baseline: it only graded stored answers again" in project.run("--baseline", "merged").summary


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_a_foundry_agents_answers_are_scored_again_or_graded_without_signing_in(team, foundry, project, target):
    team.write(rows=2, target=target | {"agent": "support"}).run("--out", "first")
    foundry.reply, foundry.score = None, lambda *_: 1
    assert team.run("--regrade", "first").code == 1
    team.write({"contains": "question"}, rows=2, target=target)
    assert project.run("--regrade", "first").code == 0


def test_the_action_leaves_the_required_status_alone(runner, github, agent, project):
    agent.reply = wrong_sum
    runner.run({"url": agent.url})
    project.config(REGRESSION.replace('equals: "4"', 'equals: "5"'))
    for inputs in ({"regrade": "evalgate-results"}, {"resume": True, "url": agent.url}):
        assert runner.run(inputs).code == 0
        assert github.states() == ["pending", "failure"]
        assert github.states(context="evalgate (regraded)")[-1] == "success"
    runner.run({"regrade": "evalgate-results"}, runner.push())
    assert (github.states(BASE), github.states(BASE, "evalgate (baseline)")) == ([], [])
    assert len(agent.posts) == 2


def test_a_twins_answer_does_not_cover_a_cases_own_outage(project, agent):
    agent.reply = lambda text: text if len(agent.posts) == 1 else Response("down", 400)
    project.config(suite(agent, one(), one(id="twin"), concurrency=1))
    assert (project.run().code, project.run(*AGAIN).code) == (3, 3)


def test_the_stored_repeats_are_graded_unless_others_are_set(scene):
    scene.suite(gate={"mode": "all"})
    scene.run("--repeats", 3, "--out", "first", refund="PPF")
    assert scene.project.run("--regrade", "first").code == 1
    assert "more trials than `repeats`" in scene.project.run("--regrade", "first", "--repeats", 2).summary


def test_extra_trials_that_were_never_stored_excuse_nothing(scene):
    scene.store()
    scene.run("--out", "first", refund="F")
    assert scene.project.run("--regrade", "first", "--baseline", "base").code == 3


def test_a_regrade_of_one_run_is_not_resumed_with_anothers(project, agent):
    project.config(suite(agent))
    assert [project.run("--out", name).code for name in "uv"] == [0, 0]
    project.run("--regrade", "u")
    assert project.run("--regrade", "v", "--resume").code == 2
