"""Starts the action as GitHub's runner does, against the fake GitHub.

runner = Runner(github, project.folder)
result = runner.run({"url": agent.url})        # in this process, for pull request 7
result = runner.process({"url": agent.url}, runner.dispatch())
step = runner.step({"url": agent.url})         # only step.env and its files, to start it some other way
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML

from tests.fakes.github import TOKEN
from tests.project import BASE_ENVIRONMENT, Run

ROOT = Path(__file__).parents[2]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")
_COMMAND = re.compile(r"\s*::([\w-]+)(?: (.*?))?::(.*)|.*##\[([\w-]+)")


@dataclass
class Event:
    name: str
    payload: dict
    sha: str  # GITHUB_SHA
    ref: str = "refs/heads/main"


@dataclass
class Result(Run):
    """`log` is what the runner would show: without `add-mask` lines, but with nothing masked."""

    outputs: dict
    step_summary: str
    commands: list  # of name, properties and message
    run_id: int

    def said(self, level):
        return [message for name, _, message in self.commands if name == level]


def _decoded(text):
    return re.sub("%(0A|0D|3A|2C|25)", lambda match: chr(int(match[1], 16)), text)


def _command(match):
    properties = dict(each.split("=", 1) for each in (match[2] or "").split(",") if each)
    return match[1] or match[4], {key: _decoded(value) for key, value in properties.items()}, _decoded(match[3] or "")


@dataclass
class Step:
    env: dict
    workspace: Path
    files: Path  # holds the event, the outputs and the step summary

    def result(self, code, log):
        written = (self.files / "output").read_text()
        entry = re.compile(r"([\w-]+)(?:=(.*)|<<(.+)\n((?s:.*?))\n\3)\n")
        assert not entry.sub("", written), f"the runner would refuse these outputs: {written}"
        outputs = {name: plain or block for name, plain, _, block in entry.findall(written)}
        assert outputs.keys() <= ACTION["outputs"].keys()
        summary = (self.files / "summary").read_text("utf-8")
        assert len(summary.encode()) <= 1024 * 1024, "the runner would drop this step summary"
        lines = re.split(r"\r\n?|\n", log)
        commands = [_command(match) for match in map(_COMMAND.match, lines) if match]
        shown = "\n".join(line for line in lines if not line.startswith("::add-mask::"))
        out = self.workspace / (self.env["INPUT_OUT"] or Path("evalgate-results", self.env["INPUT_NAME"]))
        return Result(code, shown, out, outputs, summary, commands, int(self.env["GITHUB_RUN_ID"]))

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-u", ROOT / "entrypoint.py"],
            cwd=self.workspace,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return self

    def finish(self):
        try:
            log, _ = self.process.communicate(timeout=300)
        finally:
            self.process.kill()
        return self.result(self.process.returncode, log)


class Runner:
    def __init__(self, github, workspace):
        self.github = github
        self.workspace = workspace

    def event(self, name, payload=None, sha=None, ref="refs/heads/main"):
        return Event(name, {"repository": self.github.repository, **(payload or {})}, sha or self._tip(ref), ref)

    def pull_request(self, number=7):
        pull = json.loads(json.dumps(self.github.pulls[number]))
        sha = pull["merge_commit_sha"] or pull["head"]["sha"]
        return self.event("pull_request", {"pull_request": pull}, sha, f"refs/pull/{number}/merge")

    def push(self, branch="main"):
        ref = f"refs/heads/{branch}"
        return self.event("push", {"ref": ref, "after": self._tip(ref), "deleted": False}, ref=ref)

    def dispatch(self, branch="main"):
        return self.event("workflow_dispatch", {"inputs": None}, ref=f"refs/heads/{branch}")

    def _tip(self, ref):
        return self.github.branches[ref.removeprefix("refs/heads/")]

    def checkout(self, commit):
        """As actions/checkout leaves the workspace. Without it, the workspace counts as GITHUB_SHA."""
        (self.workspace / ".git").mkdir(exist_ok=True)
        (self.workspace / ".git" / "HEAD").write_text(f"{commit}\n")

    def step(self, inputs=None, event=None, *, env=None, run_id=None, attempt=1):
        """`inputs` is the step's `with:`. In `env`, None removes a variable."""
        github, event = self.github, event or self.pull_request()
        files = Path(tempfile.mkdtemp(prefix="step-", dir=self.workspace.parent))
        (files / "event.json").write_text(json.dumps(event.payload))
        (files / "output").touch()
        (files / "summary").touch()
        run_id = self._register(event, run_id, attempt)
        token = github.service.runtime_token(run_id)
        variables = {
            "CI": "true",
            "HOME": str(files),
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.api_url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": github.repository["full_name"],
            "GITHUB_REPOSITORY_ID": str(github.repository["id"]),
            "GITHUB_EVENT_NAME": event.name,
            "GITHUB_EVENT_PATH": str(files / "event.json"),
            "GITHUB_OUTPUT": str(files / "output"),
            "GITHUB_STEP_SUMMARY": str(files / "summary"),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_SHA": event.sha,
            "GITHUB_REF": event.ref,
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_RUN_ATTEMPT": str(attempt),
            "GITHUB_JOB": "evals",
            "GITHUB_RETENTION_DAYS": "90",
            "ACTIONS_RUNTIME_TOKEN": token,
            "ACTIONS_RESULTS_URL": f"{github.results_url}/",
        }
        if "id-token" in github.permissions:
            variables["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{github.results_url}/oidc?api-version=2.0"
            variables["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = token
        everything = BASE_ENVIRONMENT | variables | _input_variables(inputs or {}) | (env or {})
        return Step({name: value for name, value in everything.items() if value is not None}, self.workspace, files)

    def _register(self, event, run_id, attempt):
        head = event.payload.get("pull_request", {}).get("head")
        head = head or {"sha": event.sha, "ref": event.ref.removeprefix("refs/heads/"), "repo": None}
        fields = {"head_repository": head["repo"], "run_id": run_id, "attempt": attempt}
        return self.github.add_run(event.name, head["sha"], head["ref"], **fields)["id"]

    def run(self, *arguments, **options):
        """The step in this process, which is quick."""
        from evalgate.action.main import main

        step, log = self.step(*arguments, **options), io.StringIO()
        environment = mock.patch.dict(os.environ, step.env, clear=True)
        with chdir(self.workspace), environment, redirect_stdout(log), redirect_stderr(log):
            code = main()
        return step.result(code, log.getvalue())

    def process(self, *arguments, **options):
        return self.step(*arguments, **options).start().finish()


def _input_variables(inputs):
    assert inputs.keys() <= ACTION["inputs"].keys(), "action.yml does not declare these inputs"
    defaults = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
    values = defaults | {"github-token": TOKEN} | inputs
    return {f"INPUT_{name.upper()}": json.dumps(v) if isinstance(v, bool) else str(v) for name, v in values.items()}
