"""The host action in a real workflow, against the fake GitHub. test_host_action.py runs this with no network."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.fakes.github import TOKEN
from tests.interop.parts import ROOT, installed
from tests.repository import POLICY, commit, write_shop

WORKFLOW = """
    on: pull_request
    jobs:
      evals:
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v7
          - run: echo "$TEAM/bin" >> "$GITHUB_PATH"; "$TEAM/bin/pip" freeze > "$RUNNER_TEMP/before"
          - id: gate
            uses: org/evalgate/host@v1
            with: {baseline-ref: base}
          - if: always()
            run: |
              pip freeze | cmp - "$RUNNER_TEMP/before" && ! python3 -c "import evalgate" 2>/dev/null &&
              echo "The job is as it was, and the verdict is ${{ steps.gate.outputs.verdict }}."
"""
FUNCTION = {"protocol": "python", "function": "app.py:answer"}
APP = "import pydantic\nfrom policy import TEXT\nassert pydantic.VERSION[0] == '1'\nanswer = lambda message: TEXT"
PASSED_ON = ("GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
PASSED_ON += ("ACTIONS_RUNTIME_TOKEN", "ACTIONS_RESULTS_URL")


@pytest.fixture
def push(project, github, runner, tmp_path):
    """Commits the pull request's next version, and starts act on it."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    action = tmp_path / "action"
    for name in ("evalgate", "host", "requirements"):
        shutil.copytree(ROOT / name, action / name)
    shutil.copy(ROOT / "entrypoint.py", action)
    project.write(".github/workflows/evals.yml", WORKFLOW)
    write_shop(project, FUNCTION)
    project.write("app.py", APP)
    github.branches["main"] = base = commit(project)
    github.parents[base] = []

    def start(name, content):
        project.write(name, content)
        head = commit(project)
        github.open_pull(7, head)
        step = runner.step()
        variables = {name: step.env[name] for name in PASSED_ON}
        variables |= {"TEAM": installed("pydantic1"), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": installed("act/wheels")}
        command = [installed("act/bin/act"), "pull_request", "-e", step.env["GITHUB_EVENT_PATH"]]
        command += ["-P", "ubuntu-latest=-self-hosted", "--action-offline-mode", "--no-cache-server"]
        command += ["--container-daemon-socket", "-", "--local-repository", f"org/evalgate@v1={action}"]
        command += [f"--secret=GITHUB_TOKEN={TOKEN}", *(f"--env={name}={value}" for name, value in variables.items())]
        path = os.pathsep.join([str(installed("act/bin")), os.defpath])
        env = {"PATH": path, "HOME": str(step.files), "ACT_DISABLE_VERSION_CHECK": "1"}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return head, subprocess.Popen(command, cwd=project.folder, env=env, **output)

    return start


def test_red_then_green_with_one_comment(push, github):
    head, act = push("policy.py", f"TEXT = {POLICY.replace('30', '3')!r}")
    log, _ = act.communicate(timeout=600)
    assert (act.returncode, github.states(head)) == (1, ["pending", "failure"]), log
    assert ("as it was, and the verdict is failed." in log, "refunds" in github.comment) == (True, True), log

    head, act = push("policy.py", f"TEXT = {POLICY + ' Thanks!'!r}")
    log, _ = act.communicate(timeout=600)
    assert (act.returncode, github.states(head)) == (0, ["pending", "success"]), log
    assert "as it was, and the verdict is passed." in log
    assert ("passed" in github.comment.splitlines()[1], len(github.artifacts)) == (True, 4)


def test_a_cancelled_job_settles_its_status_and_leaves_no_process(push, github, tmp_path):
    os.mkfifo(fifo := tmp_path / "alive")
    hanging = f"""
        import os, time

        def answer(message):
            print(os.getppid(), file=(alive := open("{fifo}", "w")), flush=True)
            time.sleep(600)
    """
    head, act = push("app.py", hanging)
    with fifo.open() as alive:
        # GitHub's runner signals the step's own process, which is Node.
        node = Path(f"/proc/{int(alive.readline())}/stat").read_text().rpartition(")")[2].split()[1]
        os.kill(int(node), signal.SIGINT)
        log, _ = act.communicate(timeout=60)
        alive.read()  # ends once no process holds it
    assert (act.returncode, github.states(head)) == (1, ["pending", "error"]), log
    assert "cancelled" in github.statuses[-1]["description"]
