"""Every answer is graded by one function, and every model that grades is retried by one policy."""

import json
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from evalgate.grading.grade import grade
from tests.checks.test_judged import verdict
from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response

YES = completion(json.dumps({"choice": "yes"}))
NO = completion(json.dumps({"choice": "no"}))
DOWN = Response("down", 400)
EMBEDDINGS = Response({"data": [{"embedding": [1, 0]}, {"embedding": [1, 0]}]})


@contextmanager
def replies_graded():
    """Watches the real function, and replaces nothing."""
    replies = set()

    def watch(frame, event, _):
        if event == "call" and frame.f_code is grade.__code__:
            replies.update(turn.reply for turn in frame.f_locals["transcript"].turns)

    sys.setprofile(watch)
    try:
        yield replies
    finally:
        sys.setprofile(None)


@pytest.fixture
def judge(serve):
    server = serve(lambda request: server.answer(request))
    server.answer = lambda request: YES
    return server


@pytest.mark.parametrize(
    ("arguments", "reply"),
    [
        (["run", "--regrade", "first"], "from the agent"),
        (["run", "--resume", "--out", "unjudged"], "from the agent"),
        (["run", "--config", "recorded.yml"], "from the row"),
        (["calibrate"], "from the labels"),
        (["audit", "first"], "I am unable to assist with this request."),
    ],
)
def test_an_answer_that_exists_is_graded_by_the_one_function(project, agent, judge, arguments, reply):
    agent.reply = lambda message: "from the agent"
    project.write("rows.jsonl", [{"input": "Hello", "response": "from the row"}])
    project.write("labels.jsonl", [{"input": "Hello", "response": "from the labels", "label": "pass"}])
    checks = [{"contains": "from"}, {"closed_qa": "It is kind."}]
    config = {
        "judge": {"url": judge.url},
        "evals": [{"id": "a", "dataset": "rows.jsonl", "labels": "labels.jsonl", "assert": checks}],
    }
    project.config(config | {"target": {"url": agent.url}})
    project.write("recorded.yml", config | {"target": {"protocol": "recorded"}})
    project.run("--out", "first")
    judge.answer = lambda request: DOWN
    project.run("--out", "unjudged")
    judge.answer = lambda request: YES

    with replies_graded() as replies:
        run = project.evalgate(*arguments)
    assert run.code == 0, run.log
    assert reply in replies
    assert len(agent.posts) == 2


@pytest.mark.parametrize(
    ("key", "check", "answer"), [("judge", {"closed_qa": "Kind."}, YES), ("embeddings", {"similar": "Hi"}, EMBEDDINGS)]
)
def test_a_grading_model_is_left_alone_for_as_long_as_it_asks(project, agent, judge, key, check, answer):
    asked_at = []

    def busy_at_first(request):
        asked_at.append(time.monotonic())
        return Response("busy", 503, {"Retry-After": "1"}) if len(asked_at) == 1 else answer

    judge.answer = busy_at_first
    evals = [{"id": "a", "send": "Hi", "assert": [check]}]
    project.config({"target": {"url": agent.url}, key: {"url": judge.url}, "evals": evals})
    run = project.run()
    assert run.code == 0, run.log
    assert asked_at[1] - asked_at[0] >= 1


def test_a_wait_past_the_deadline_is_not_sat_out(project, agent, judge):
    judge.answer = lambda request: Response("busy", 503, {"Retry-After": "7200"})
    evals = [{"id": "a", "send": "Hi", "assert": [{"closed_qa": "Kind."}]}]
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}, "evals": evals})
    run = project.run()
    assert run.code == 3
    assert len(judge.posts) == 1
    assert run.attempts[0]["turns"][0]["reply"] == "Hi"


def test_a_check_has_the_same_id_in_every_attempt_and_no_other_has_it(project, agent):
    turns = [{"send": "a", "assert": [{"contains": "a"}]}, {"send": "b", "assert": [{"contains": "b"}]}]
    evals = [{"id": "a", "turns": turns, "assert": [{"contains": "b"}, {"equals": "b", "name": "exact"}]}]
    project.config({"target": {"url": agent.url}, "repeats": 2, "evals": evals})
    for attempt in project.run().attempts:
        assert [check["id"] for check in attempt["checks"]] == ["contains", "contains~2", "contains~3", "exact"]


def test_a_resumed_verdict_goes_to_its_own_check_though_the_words_are_alike(project, agent, judge):
    """Two checks that differ only in their choices read the same in a report."""
    checks = [{"judge": "Is it kind?", "choices": choices} for choices in ({"yes": 1, "no": 0}, {"no": 1, "rude": 0})]
    project.config(
        {
            "target": {"url": agent.url},
            "judge": {"url": judge.url},
            "evals": [{"id": "a", "send": "Hi", "assert": checks}],
        }
    )
    judge.answer = lambda request: DOWN if b"rude" in request.body else YES
    assert project.run().code == 3
    judge.answer = lambda request: NO
    run = project.run("--resume")
    assert run.code == 0, run.log
    assert [check["carried_over"] for check in run.attempts[-1]["checks"]] == [True, False]


def test_a_replay_that_takes_another_path_keeps_a_failed_verdict(project, agent, judge):
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}})
    project.write(
        "evals/a.eval.py",
        """
        from evalgate import case

        @case
        async def branches(t):
            await t.send("Hi")
            if not (await t.judge.closed_qa("It is Klingon.")).passed:
                await t.judge.closed_qa("It is kind.")
        """,
    )
    judge.answer = lambda request: DOWN if b"Klingon" in request.body else NO
    assert project.run().code == 1
    judge.answer = lambda request: YES
    assert project.run("--resume").code == 1


@pytest.mark.parametrize(("wanted", "code"), [("zebra", 0), ("Policy", 1)])
def test_an_answer_that_waits_for_its_judge_when_the_run_stops_is_kept(project, agent, closing, wanted, code):
    released = threading.Event()
    judge = closing(Agent(lambda _: released.wait(10) and verdict("yes")))
    checks = [{"contains": wanted}, {"closed_qa": "Is polite."}]
    evals = [{"id": "one", "send": "zebra", "assert": checks}]
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}, "evals": evals})
    project.run("--deadline", 1)
    released.set()
    assert project.run("--resume").code == code
    assert agent.messages == ["zebra"]


def test_a_regrade_that_stopped_is_not_finished_by_the_agent(project, agent, closing):
    released = threading.Event()
    released.set()
    judge = closing(Agent(lambda _: released.wait(10) and verdict("no")))
    evals = [{"id": "one", "send": "zebra", "assert": [{"closed_qa": "Is polite."}]}]
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}, "evals": evals})
    project.run("--out", "first")
    released.clear()
    project.run("--regrade", "first", "--deadline", 0.5)
    released.set()
    refused = project.run("--resume")
    assert refused.code == 2
    assert "Add `--regrade first`" in refused.log
    assert project.run("--resume", "--regrade", "first").code == 1
    assert agent.messages == ["zebra"]
