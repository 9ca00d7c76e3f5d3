import socket
import sys

import pytest

from tests.core.test_outages import free_port
from tests.suites import one


def config(command, url, **server):
    return {"server": {"command": command, "url": url, **server}, "evals": [one("2 + 2?", {"contains": "4"})]}


def test_the_app_is_started_and_stopped_with_its_children(project):
    port = free_port()
    command = f'test -z "$INPUT_TOKEN" && {sys.executable} -m evalgate.demo.agent --port $PORT; true'
    project.config(config(command, f"http://127.0.0.1:{port}/health", env={"PORT": str(port)}))
    assert project.run(env={"INPUT_TOKEN": "the runner's"}).code == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("command", "timeout", "message"),
    [("echo no database; exit 7", 60, "exited with code 7"), ("sleep 60", 0.2, "did not answer")],
)
def test_an_app_that_does_not_start_is_inconclusive(project, command, timeout, message):
    project.config(config(command, f"http://127.0.0.1:{free_port()}", timeout=timeout))
    run = project.run()
    assert run.code == 3
    assert message in run.log
    assert ("no database" in run.log) == command.startswith("echo")


def test_an_app_that_is_already_there_is_used_only_on_request(project, agent):
    agent.reply = lambda _: "4"
    project.config(config("exit 1", agent.url))
    assert "already answers" in project.run().log
    project.config(config("exit 1", agent.url, reuse_existing=True))
    assert project.run().code == 0
