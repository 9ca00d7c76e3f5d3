"""The action, run from an image that is built from our Dockerfile."""

import json
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

import httpx2
import pytest

from tests.fakes.github import HEAD, GitHub
from tests.fakes.runner import ACTION, Runner
from tests.interop.image import Images
from tests.interop.parts import ROOT

CONFIG = """
    target: {protocol: openai-chat, ready_timeout: 1}
    evals:
      - id: sum
        send: What is 2 + 2?
        assert:
          - equals: "4"
"""
RUNNER_UID = 1001


@pytest.fixture(scope="module")
def images():
    with tempfile.TemporaryDirectory() as folder:  # hundreds of megabytes, which pytest would keep
        images = Images(Path(folder))
        images.build()
        yield images


@pytest.fixture(scope="module")
def container(images):
    with images.container() as container:
        yield container


@pytest.fixture
def runner(closing, project):
    project.config(CONFIG)
    return Runner(closing(GitHub()), project.folder)


@pytest.fixture
def action(images, container, runner):
    entrypoint = [ACTION["runs"]["entrypoint"]]
    return lambda *arguments: container.run_step(entrypoint, runner.step(*arguments))


def test_a_red_pull_request_turns_green_by_a_manual_rerun(action, runner, agent):
    agent.reply = lambda _: "5"
    red = action({"url": agent.url})

    assert (red.code, red.outputs["verdict"]) == (1, "failed"), red.log
    assert runner.github.states() == ["pending", "failure"]
    assert red.outputs["report-url"] in runner.github.comment
    assert httpx2.get(red.outputs["report-url"], follow_redirects=True).text == red.file("report.html")

    agent.reply = lambda _: "4"
    runner.checkout(HEAD)
    green = action({"url": agent.url, "pr-number": 7}, runner.dispatch())

    assert (green.code, green.outputs["verdict"]) == (0, "passed"), green.log
    assert runner.github.states() == ["pending", "failure", "pending", "success"]
    assert green.outputs["report-url"] in runner.github.comment
    assert red.outputs["report-url"] not in runner.github.comment
    assert httpx2.get(green.outputs["report-url"], follow_redirects=True).text == green.file("report.html")
    assert json.loads((runner.workspace / green.outputs["results-path"]).read_text())["verdict"] == "passed"


def test_a_refusal_on_localhost_explains_the_container(action, runner):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        result = action({"url": f"http://localhost:{closed.getsockname()[1]}"})

    assert result.code == 3, result.log
    for text in (result.log, runner.github.comment):
        assert "localhost is the action's own container" in text
        assert "services:" in text
    assert runner.github.states() == ["pending", "error"]


def test_no_file_of_the_checkout_is_imported_in_a_module_s_place(action, project, agent):
    for name in ("evalgate/__init__.py", "httpx2.py", "json.py", "sitecustomize.py"):
        project.write(name, "raise SystemExit(99)")
    agent.reply = lambda _: "4"

    assert action({"url": agent.url}).outputs["verdict"] == "passed"


def test_the_outputs_belong_to_the_workspace_s_owner(action, project, agent):
    os.chown(project.folder, RUNNER_UID, RUNNER_UID)
    result = action({"url": agent.url})

    assert {path.stat().st_uid for path in (result.out, result.out / "report.html")} == {RUNNER_UID}


def test_our_own_gate_starts_the_demo_agent_in_the_container(action, project, runner):
    for folder in (".github", "evalgate/demo"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    config = project.folder / ".github/evalgate.yml"
    config.write_text(config.read_text().replace("8000", str(port)))

    result = action({"config": ".github/evalgate.yml"})

    assert result.code == 0, result.log
    assert runner.github.states() == ["pending", "success"]


def test_the_image_starts_python_itself_as_root(images):
    config = images.config()

    assert config["Entrypoint"] == ["python", "-I", "-u", "/opt/evalgate/entrypoint.py"]
    assert not config.get("User")
    assert not config.get("Cmd")


def test_the_image_holds_the_lock_and_pip_and_no_build_tool(container):
    locked = re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements/runtime.txt").read_text(), re.MULTILINE)
    listed = json.loads(container.run(["python", "-m", "pip", "list", "--format=json"]).stdout)
    present = {(re.sub(r"[._]", "-", each["name"].lower()), each["version"]) for each in listed}

    assert {name for name, _ in present - set(locked)} == {"evalgate-action", "pip"}
    check = container.run(["python", "-m", "pip", "check"])
    assert check.returncode == 0, check.stdout


def test_every_module_in_the_image_is_compiled(images):
    with images.container() as unused:  # a run would compile what it imports
        found = unused.run(["find", "/usr/local/lib", "-name", "*.py", "-o", "-name", "*.pyc"]).stdout.splitlines()
    compiled = {re.sub(r"__pycache__/(.+)\.cpython-\d+\.pyc$", r"\1.py", each) for each in found if each.endswith("c")}

    assert any(each.endswith("/evalgate/action/main.py") for each in compiled)
    assert {each for each in found if each.endswith(".py")} <= compiled
