import resource
import signal
import threading

import pytest

from tests.fakes.agent import Agent
from tests.fakes.server import Response
from tests.suites import numbered, suite


def test_resume_runs_only_what_could_not_run(project, agent):
    agent.reply = {"0": "0", "1": "wrong", "2": Response("", 400)}.get
    project.config(suite(agent, numbered(project, 3)))
    project.run()
    agent.reply, agent.requests = str, []
    run = project.run("--resume")
    assert (run.code, agent.messages, len(run.attempts)) == (1, ["2"], 4)
    assert list(run.dispositions.values()) == ["passed", "behavior_failure", "passed"]


@pytest.mark.parametrize("what", ["commit", "target", "suite"])
def test_resume_refuses_the_records_of_another_run_and_keeps_them(project, agent, closing, what):
    project.write(".git/HEAD", "a" * 40)
    project.config(suite(agent, numbered(project, 3)))
    records = project.run().file("attempts.jsonl")
    project.write(".git/HEAD", ("b" if what == "commit" else "a") * 40)
    project.config(
        suite(closing(Agent()) if what == "target" else agent, numbered(project, 4 if what == "suite" else 3))
    )
    run = project.run("--resume")
    assert (run.code, run.file("attempts.jsonl"), len(agent.posts)) == (2, records, 3)
    assert f"another {what}" in run.log


def interrupted(project, agent, number):
    """A run of ten cases that gets a signal while the agent holds the sixth."""
    holding, released = threading.Event(), threading.Event()
    agent.reply = lambda text: text if text != "5" else (holding.set(), released.wait(60), text)[-1]
    project.config(suite(agent, numbered(project, 10), concurrency=1))
    process = project.start("run")
    assert holding.wait(60)
    process.send_signal(number)
    run = project.finish(process)
    released.set()
    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_leaves_partial_outputs(project, agent, number):
    run = interrupted(project, agent, number)
    assert (run.code, run.results["counts"]["passed"]) == (3, 5)
    assert f"cancelled ({number.name})" in run.summary


def test_a_signal_after_the_last_case_leaves_the_records_for_resume(project, agent, serve):
    tracking = serve(lambda _: (process.send_signal(signal.SIGINT), Response("", 400))[1])
    project.config(suite(agent, mlflow={"url": tracking.url, "experiment": "0"}))
    process = project.start("run")
    project.finish(process)
    project.config(suite(agent))
    assert (project.run("--resume").code, len(agent.posts)) == (0, 1)


def test_a_kill_loses_no_finished_try_even_with_half_a_record_left(project, agent):
    run = interrupted(project, agent, signal.SIGKILL)
    with (run.out / "attempts.jsonl").open("a") as file:
        file.write('{"case":{"dig')
    assert project.evalgate("report", "evalgate-results").results["verdict"] == "inconclusive"
    run = project.run("--resume")
    assert (run.code, len(run.attempts)) == (0, 10)
    assert agent.messages == list("01234556789")


def test_a_write_that_fails_is_a_clear_error_and_can_be_resumed(project, agent):
    project.config(suite(agent, numbered(project, 100)))
    run = project.process("run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)))
    assert run.code == 3
    assert "cannot be written: File too large" in run.log
    assert "Traceback" not in run.log
    assert 0 < len(run.attempts) < 100
    assert project.run("--resume").code == 0
    assert len(agent.posts) <= 108
