"""The guides' commands and configs, on a small agent whose `main` has a remote."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.project import BASE_ENVIRONMENT, Run
from tests.repository import changes, commit, git

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TARGET = {"protocol": "python", "function": "app/agent.py:answer"}
REFUND = {"id": "refund", "send": "How long does a refund take?", "assert": [{"contains": "5 days"}]}
HOURS = {"id": "hours", "send": "When do you open?", "assert": [{"contains": "nine"}]}
AUTHOR = {f"GIT_{role}_{key}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


def blocks(guide, language):
    page = (ROOT / f"docs/guides/{guide}.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def configs(guide):
    return [YAML(typ="safe").load(block) for block in blocks(guide, "yaml")]


class Shop:
    def __init__(self, project):
        self.project = project
        project.write(".gitignore", "__pycache__\n")
        self.answer("5 days")

    def answer(self, refund, tokens=100):
        usage = {"input_tokens": tokens, "output_tokens": 0}
        reply = {"reply": f"We open at nine. Refunds take {refund}.", "tool_calls": [], "usage": usage}
        self.project.write("app/agent.py", f"def answer(message): return {reply}")

    def configure(self, settings=None):
        config = {"target": TARGET, "evals": [REFUND], "gate": {"mode": "regression"}} | (settings or {})
        self.project.config(config | {"evals": [*config["evals"], HOURS]})

    def branch(self):
        self.project.write(".gitignore", "__pycache__\nevalgate-results\nbaseline\n")
        commit(self.project)
        git(self.project, "remote", "add", "origin", ".")
        git(self.project, "fetch", "-q", "origin")
        git(self.project, "switch", "-q", "-c", "change")

    def shell(self, commands, **variables):
        path = os.pathsep.join([str(Path(sys.executable).parent), BASE_ENVIRONMENT["PATH"]])
        env = BASE_ENVIRONMENT | AUTHOR | variables | {"PATH": path}
        done = subprocess.run(
            ["bash", "-ec", commands], cwd=self.project.folder, env=env, capture_output=True, text=True, timeout=300
        )
        return Run(done.returncode, done.stdout + done.stderr, self.project.folder / "evalgate-results")


@pytest.fixture
def shop(project):
    return Shop(project)


def test_your_agent(shop):
    commit(shop.project)

    run = shop.shell("".join(blocks("your-agent", "sh")))

    assert run.code == 0, run.log
    assert run.dispositions == {"replace-me": "passed"}
    committed = git(shop.project, "show", "--name-only", "--format=").split()
    assert committed == [".github/workflows/evals.yml", ".gitignore", "evalgate.yml"]


def test_writing_evals(shop):
    shop.project.write("faq.csv", "id,question,expected\nopen,When do you open?,Nine\n")
    shop.configure(configs("writing-evals")[0])

    run = shop.shell("".join(blocks("writing-evals", "sh")))

    assert run.code == 0, run.log
    assert run.dispositions == {"refund": "passed", "faq/open": "passed", "hours": "passed"}


@pytest.mark.parametrize("guide", ["writing-evals", "red-check", "cost"])
def test_each_config_is_valid(shop, guide):
    shop.project.write("faq.csv", "question,expected\nWhen do you open?,nine\n")
    assert configs(guide)
    for settings in configs(guide):
        shop.configure(settings)

        checked = shop.project.evalgate("validate", env={"JUDGE_KEY": "a-key"})

        assert checked.code == 0, checked.log


def test_red_check(shop):
    one_case, resume = blocks("red-check", "sh")
    shop.configure()
    shop.branch()
    shop.answer("7 days")

    failed = shop.shell(one_case)

    assert failed.code == 1, failed.log
    assert changes(failed) == {"refund": "regressed"}

    shop.answer("5 days")
    assert shop.shell("evalgate run --max-calls 1 --concurrency 1").code == 3

    resumed = shop.shell(resume)

    assert resumed.code == 0, resumed.log
    assert len([attempt for attempt in resumed.attempts if attempt["disposition"] == "passed"]) == 2


@pytest.mark.parametrize("number", [0, 1], ids=["edited", "known_failure"])
def test_accepting_another_answer(shop, number):
    (compare,) = blocks("accepting-changes", "sh")
    shop.configure()
    shop.branch()
    shop.answer("7 days")
    shop.configure(configs("accepting-changes")[number])

    run = shop.shell(compare)

    assert run.code == 0, run.log


def test_accepting_more_tokens(shop):
    (compare,) = blocks("accepting-changes", "sh")
    more = [{"id": f"hours-{number}", "send": f"{number}", "assert": HOURS["assert"]} for number in range(10)]
    shop.configure({"evals": more, "gate": {"mode": "regression", "watch": {"total_tokens": "25%"}}})
    shop.branch()
    shop.answer("5 days", tokens=150)
    assert shop.shell(compare).code == 1
    shop.configure({"evals": more} | configs("accepting-changes")[2])

    run = shop.shell(compare)

    assert run.code == 0, run.log


def test_other_ci(shop):
    compare, record, with_record = blocks("other-ci", "sh")
    on_gitlab = configs("other-ci")[0]["evalgate"]["script"][-1]
    shop.configure({"ignore_paths": ["/README.md"]})
    shop.branch()
    base = git(shop.project, "rev-parse", "main")
    assert shop.shell(record).code == 0

    shop.project.write("README.md", "About the shop.")
    commit(shop.project)
    assert shop.shell(compare).results["unaffected"]

    shop.answer("7 days")
    commit(shop.project)
    for commands in (compare, with_record, on_gitlab):
        run = shop.shell(commands, base=base, CI_MERGE_REQUEST_DIFF_BASE_SHA=base)

        assert run.code == 1, run.log
        assert changes(run)["refund"] == "regressed"
