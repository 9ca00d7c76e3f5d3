"""Each example's evals notice a spoiled conversation. test_rag_example.py audits the one with judges."""

import json
import shutil

import pytest

from evalgate.demo.agent import serving
from tests.fakes.server import Response, sse
from tests.packaging.test_examples import EXAMPLES, VARIABLES

REFUND = {"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": {"order": 42}}
DONE = {"type": "tool-output-available", "toolCallId": "c", "output": "done"}
SAID = [{"type": "text-start", "id": "0"}, {"type": "text-delta", "id": "0", "delta": "It takes 5 days."}]
APPS = {
    "vercel": lambda _: sse([REFUND, DONE, *SAID, {"type": "finish"}]),
    "service-container": lambda _: Response({"answer": "$500"}),
}


def assert_passes_its_audit(project, *flags, env):
    run = project.run(*flags, env=env)
    assert run.code == 0, run.log
    audit = project.evalgate("audit", run.out, "--judge", env=env)
    assert audit.code == 0, audit.log
    assert all(each["caught"] for each in json.loads(audit.file("audit.json"))["evals"].values())


@pytest.mark.parametrize("example", ["forks", "matrix", "regression", "monorepo/apps/search", "monorepo/apps/support"])
def test_on_the_demo_agent(project, example):
    shutil.copytree(EXAMPLES / example, project.folder, dirs_exist_ok=True)
    with serving(broken=False) as url:
        assert_passes_its_audit(project, "--url", url, env={})


@pytest.mark.parametrize("example", APPS)
def test_on_an_app_of_its_protocol(project, serve, example):
    shutil.copytree(EXAMPLES / example, project.folder, dirs_exist_ok=True)
    assert_passes_its_audit(project, "--url", serve(APPS[example]).url, env=VARIABLES)


def test_on_foundry(project, foundry):
    shutil.copytree(EXAMPLES / "foundry", project.folder, dirs_exist_ok=True)
    rows = map(json.loads, (project.folder / "questions.jsonl").read_text().splitlines())
    truths = {row["query"]: row["ground_truth"] for row in rows}
    foundry.reply = lambda message, _: truths[message]
    foundry.score = lambda _, inputs: 5 if inputs.get("ground_truth", "") in str(inputs["response"]) else 1
    assert_passes_its_audit(project, "--agent", "support:3", env=foundry.env)
