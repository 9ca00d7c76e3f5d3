"""The judge and a target's rendered settings are part of what a run is."""

import json

import pytest

from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.suites import numbered, one, suite

KIND = {"closed_qa": "Is kind."}
JUDGED = (one("4", KIND), one("5", KIND, id="two"))
IN_PYTHON = """
    from evalgate import case

    @case
    async def it(t):
        await t.send("4")
        (await t.judge.closed_qa("Is kind.")).at_least(0.7)
        await t.judge.closed_qa("Is brief.")
"""


@pytest.fixture
def judge(serve):
    """The model `strict` says no, and any other yes."""
    return serve(lambda post: completion(json.dumps({"choice": "no" if post.json["model"] == "strict" else "yes"})))


@pytest.fixture
def under(project, agent, judge):
    def run(model, *flags, evals=JUDGED, **settings):
        project.config(suite(agent, *evals, judge={"url": judge.url, "model": model}, retries=0, **settings))
        return project.run(*flags)

    return run


def test_resume_grades_again_under_another_judge(under, agent, project):
    project.write("evals/a.eval.py", IN_PYTHON)
    assert under("kind").code == 0
    run = under("strict", "--resume")
    assert (run.results["counts"]["behavior_failure"], len(agent.posts)) == (3, 3)
    assert run.results["judges"]["judge"]["model"] == "strict"


def test_a_private_run_asks_again_under_another_judge(under, agent):
    under("kind", report={"private": True})
    assert (under("strict", "--resume", report={"private": True}).code, len(agent.posts)) == (1, 4)


def test_a_merge_refuses_legs_of_two_judges(under, project):
    under("kind", "--shard", "1/2", "--out", "one")
    under("other", "--shard", "2/2", "--out", "two")
    merged = project.evalgate("merge", "one", "two")
    assert merged.code == 2
    assert "another judge" in merged.log


def test_a_baselines_cases_count_as_changed_under_another_judge(under):
    options = {"evals": (one("4", KIND), one(id="plain")), "gate": {"mode": "regression"}}
    under("kind", "--repeats", 5, "--out", "base", **options)
    run = under("strict", "--baseline", "base", **options)
    assert [(case["change"], case["must_pass"]) for case in run.results["cases"]] == [
        ("new", "changed"),
        ("unchanged", None),
    ]
    assert "Another judge graded 1 case" in run.summary


def test_a_judges_outage_costs_no_second_answer_and_no_second_verdict(under, project, agent, judge):
    project.write("evals/a.eval.py", IN_PYTHON)
    up, evals = judge.answer, [one("4", KIND, {"closed_qa": "Is brief."})]
    judge.answer = lambda request: Response("down", 503) if b"brief" in request.body else up(request)
    assert under("kind", evals=evals).code == 3
    judge.answer = up
    assert (under("kind", "--resume", evals=evals).code, len(agent.posts), len(judge.posts)) == (0, 2, 6)


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ({"body": {"variant": "${V}"}}, 2),
        ({"body": {"max_tokens": "${V}"}}, 2),
        ({"headers": {"X-Variant": "${V}"}}, 2),
        ({"path": "/v1/chat/completions?variant=${V}"}, 2),
        ({"body": {"model_key": "${V}"}}, 2),
        ({"headers": {"X-Request-Id": "${V}"}}, 0),
        ({"api_key": "${V}"}, 0),
        ({"headers": {"X-Team": "Bearer ${V}", "X-Other": "${SHOP_TOKEN}"}}, 0),
        ({"body": {"api_key": "${V}"}}, 0),
        ({"path": "/v1/chat/completions?key=${V}"}, 0),
    ],
)
def test_a_changed_variable_is_another_target_unless_it_is_a_credential(project, agent, target, code):
    project.config(suite(agent, numbered(project, 2), target=target))
    first, second = ({"V": value, "SHOP_TOKEN": f"t-{value}"} for value in ("first", "second"))
    project.run(env=first)
    assert (project.run("--resume", env=second).code, len(agent.posts)) == (code, 2)
    project.run("--shard", "1/2", "--out", "one", env=first)
    project.run("--shard", "2/2", "--out", "two", env=second)
    assert project.evalgate("merge", "one", "two", "--out", "both").code == code


@pytest.mark.parametrize(("header", "calls"), [("x-model", 2), ("x-session", 1)])
def test_a_header_that_chooses_the_model_is_part_of_the_judge(project, agent, judge, header, calls):
    project.config(suite(agent, one("4", KIND), judge={"url": judge.url, "model": "m", "headers": {header: "${V}"}}))
    project.run(env={"V": "first"})
    project.run("--resume", env={"V": "second"})
    assert len(judge.posts) == calls


def test_resume_refuses_after_an_imported_module_changed(project, agent):
    project.config({"target": {"url": agent.url}})
    script = "t.check(await t.send('ok'), includes(wanted_words.WORD))"
    header = "import wanted_words\nfrom evalgate import case, includes"
    project.write("evals/a.eval.py", f"{header}\n@case\nasync def it(t): {script}")
    project.write("evals/wanted_words.py", "WORD = 'ok'")
    assert (project.run().code, project.run("--resume").code) == (0, 0)
    project.write("evals/wanted_words.py", "WORD = 'never said'")
    assert "a module that its evals import differs" in project.run("--resume").log
