"""The files that `init` writes, on real pip, uv, Poetry and npm projects with two versions of a local package.

Each pull request is tested by the command line, and by the host action on a checkout that lacks the base's commit.
test_installers.py runs this with no network.
"""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.interop.parts import ROOT, installed
from tests.project import Project
from tests.repository import changes, commit, git

CASES = [f"q{number}" for number in range(12)]
WRONG_IN = {"1": ["q10", "q11"], "2": ["q0", "q1", "q2", "q10", "q11"], "3": ["q10", "q11"]}  # by version
# q8 and q9 are flaky on every version: each answers wrongly one time in four. Each side counts for itself, since
# trials come in pairs, and a shared count could give one side every wrong answer.
AGENT = {
    "app.py": """
        import os
        from answers import WRONG

        def answer(message):
            side = os.getcwd().replace("/", "-")[-200:]
            with open(os.path.join(os.environ["COUNTS"], message + side), "a") as count:
                is_unlucky = message in ("q8", "q9") and count.tell() % 4 == 1
                count.write(".")
            return "wrong" if is_unlucky or message in (*WRONG, "hard") else "right"
    """,
    "app.cjs": """
        const { message } = JSON.parse(require("fs").readFileSync(0));
        console.log([...require("answers"), "hard"].includes(message) ? "wrong" : "right");
    """,
}


def wheel(name, version, code):
    about = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": code,
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{about}/RECORD"))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return packed.getvalue()


def npm_package(name, version, code):
    files = {"package.json": json.dumps({"name": name, "version": f"{version}.0.0"}), "index.js": code}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Team:
    def __init__(self, project, installer, folder):
        self.project, self.installer, self.packages = project, installer, folder / "packages"
        store = Project(self.packages)
        for version, wrong in WRONG_IN.items():
            for name in ("answers", "linter"):
                store.write(f"{name}-{version}-py3-none-any.whl", wheel(name, version, f"WRONG = {wrong}"))
                store.write(f"{name}-{version}.tgz", npm_package(name, version, f"module.exports = {wrong}"))
        self.job_python = folder / "job"  # as setup-python leaves one
        subprocess.run([sys.executable, "-m", "venv", self.job_python], check=True)
        (folder / "counts").mkdir()
        programs = (self.job_python / "bin", installed("installers/programs"), installed("suites/node/bin"))
        self.variables = {
            "PATH": ":".join([*map(str, programs), "/usr/bin", "/bin"]),
            "HOME": str(folder),
            "COUNTS": str(folder / "counts"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(installed("act/wheels")),
            "UV_OFFLINE": "1",
            "POETRY_KEYRING_ENABLED": "false",
            "npm_config_offline": "true",
        }
        project.write(".gitignore", "evalgate-results\n__pycache__\n.venv\nnode_modules")
        for name, code in AGENT.items():
            project.write(name, code)
        self.depend(answers="1", linter="1")

    def shell(self, command):
        done = subprocess.run(
            command, shell=True, cwd=self.project.folder, env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def depend(self, **versions):
        wheels = [f"{name} @ file://{self.packages}/{name}-{v}-py3-none-any.whl" for name, v in versions.items()]
        if self.installer == "pip":
            self.project.write("requirements.txt", "\n".join(wheels))
        elif self.installer == "npm":
            tarballs = {name: f"file:{self.packages}/{name}-{version}.tgz" for name, version in versions.items()}
            self.project.write("package.json", {"dependencies": tarballs})
            self.shell("npm install --package-lock-only")
        else:
            about = 'name = "shop"\nversion = "1"\nrequires-python = ">=3.11"'
            self.project.write("pyproject.toml", f"[project]\n{about}\ndependencies = {json.dumps(wheels)}\n")
            self.shell(f"{self.installer} lock")

    def init(self, cases=CASES):
        """The starter's evals give way to the team's. All else stays as it was written."""
        for name in ("evalgate.yml", ".github/workflows/evals.yml"):
            (self.project.folder / name).unlink(missing_ok=True)
        self.project.evalgate("init", "--function", "app.py:answer", "--action", "org/evalgate")
        config = YAML(typ="safe").load(self.project.folder / "evalgate.yml")
        config["evals"] = [{"id": case, "send": case, "assert": [{"equals": "right"}]} for case in cases]
        if self.installer == "npm":
            config["target"] = {"protocol": "command", "command": "node app.cjs"}
        self.project.config(config)

    @property
    def job(self):
        return YAML(typ="safe").load(self.project.folder / ".github/workflows/evals.yml")["jobs"]["evals"]

    def install(self):
        """The workflow's own steps, but for those that fetch the installer."""
        for step in self.job["steps"]:
            if step.get("run", "").split()[-1:] not in ([], ["uv"], ["poetry"]):
                self.shell(step["run"])

    def installed_files(self):
        places = (
            self.job_python,
            *self.project.folder.glob("*"),
            Path(self.variables["HOME"], ".cache/pypoetry/virtualenvs"),
        )
        files = [path for place in places for path in place.rglob("*") if path.is_file() and "answers" in str(path)]
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files if path.suffix != ".pyc"}


@pytest.fixture(params=["pip", "uv", "poetry", "npm"])
def team(request, project, tmp_path):
    return Team(project, request.param, tmp_path)


def regressed(run):
    return [case for case, change in changes(run).items() if change == "regressed"]


def test_on_the_command_line(team, project):
    team.init()
    commit(project)

    def compare(*flags, **versions):
        team.depend(**versions)
        team.install()
        before = team.installed_files()
        run = project.run("--baseline-ref", "main", *flags, env=team.variables)
        assert before
        assert team.installed_files() == before
        return run

    broken = compare(answers="2", linter="1")
    assert broken.code == 1, broken.log
    assert regressed(broken) == ["q0", "q1", "q2"]
    harmless = compare(answers="3", linter="2")
    assert harmless.code == 0, harmless.log
    assert "Preparing the baseline" in harmless.log
    passing = compare("--filter", "q0", answers="3", linter="2")
    assert passing.code == 0
    assert "Preparing the baseline" not in passing.log


class Workflow:
    """Runs the job that `init` wrote, with the real host action."""

    def __init__(self, team, runner, folder):
        self.team, self.runner, self.github, self.project = team, runner, runner.github, team.project
        self.folder = folder
        (folder / "temp").mkdir()
        (self.project.folder / "evalgate.yml").unlink()

    def merge(self):
        """Commits to main, as GitHub would then serve it."""
        self.base = base = commit(self.project)
        self.github.parents[base] = []
        self.github.branches["main"] = base
        archive = ["git", "archive", "--format=tar.gz", "--prefix=shop/", base]
        self.github.trees[base] = subprocess.check_output(archive, cwd=self.project.folder)

    def pull_request(self):
        git(self.project, "checkout", "-q", "--detach")
        head = commit(self.project)
        changed = git(self.project, "diff", "--name-only", self.base, head).splitlines()
        self.github.changed_files = [{"filename": name} for name in changed]
        self.github.open_pull(7, head)
        event = self.runner.pull_request()
        event.sha = head
        result = self.run(event)
        git(self.project, "checkout", "-q", "main")
        return result

    def run(self, event):
        """In a checkout that has only the commit under test."""
        repository, whole = self.project.folder / ".git", self.folder / "whole.git"
        repository.rename(whole)
        git(self.project, "init", "-q")
        git(self.project, "fetch", "-q", "--depth=1", f"file://{whole}", "HEAD")
        git(self.project, "reset", "-q", "FETCH_HEAD")
        self.team.install()
        self.github.permissions = self.team.job["permissions"]
        inputs = {name: value for name, value in self.team.job["steps"][-1]["with"].items() if "${{" not in value}
        step = self.runner.step(inputs, event, env=self.team.variables | {"RUNNER_TEMP": str(self.folder / "temp")})
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["node", ROOT / "host/main.mjs"], cwd=self.project.folder, env=step.env, **output)
        shutil.rmtree(repository)
        whole.rename(repository)
        return step.result(done.returncode, done.stdout)


@pytest.mark.parametrize("team", ["pip", "uv", "npm"], indirect=True)
def test_through_the_host_action(team, runner, project, tmp_path):
    workflow = Workflow(team, runner, tmp_path)
    if team.installer == "pip":
        workflow.merge()
        team.init()
        first = workflow.pull_request()
        assert first.code == 0, first.log

    team.init()
    workflow.merge()
    recorded = workflow.run(runner.push())
    assert recorded.manifest["records_baseline"], recorded.log

    team.depend(answers="2", linter="1")
    broken = workflow.pull_request()
    assert broken.code == 1, broken.log
    assert regressed(broken) == ["q0", "q1", "q2"]
    assert broken.results["comparison"]["baseline"]["kind"] == "live"
    assert broken.manifest["guide"]["same_commit"]

    team.depend(answers="3", linter="2")
    bumped = workflow.pull_request()
    assert bumped.code == 0, bumped.log

    team.init(CASES[:8])
    passing = workflow.pull_request()
    assert passing.code == 0
    assert "Preparing the baseline" not in passing.log

    if team.installer == "pip":
        assert_innocent_changes_pass(workflow, team, project)


def assert_innocent_changes_pass(workflow, team, project):
    """The installer makes no difference to these, so one is enough."""
    team.init([*CASES, "hard"])
    with_hard_case = workflow.pull_request()
    assert with_hard_case.code == 0, with_hard_case.log
    assert "new and failing" in with_hard_case.summary

    project.write("README.md", "About the shop.")
    assert workflow.pull_request().results["unaffected"]

    (project.folder / "requirements.txt").unlink()
    team.installer = "uv"
    team.depend(answers="1", linter="1")
    team.init()
    moved = workflow.pull_request()
    assert moved.code == 0, moved.log
    assert "pip install -r" in moved.log
