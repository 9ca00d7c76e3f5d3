import os
import select
import signal
import socket
import sys
import time

import pytest

from tests.fakes.server import Response
from tests.run.test_outages import free_port
from tests.suites import one

pytestmark = pytest.mark.slow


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


def test_the_app_is_reached_past_a_proxy(project, serve):
    port, proxy = free_port(), serve(lambda _: Response("no route", 502))
    project.config(config(f"{sys.executable} -m evalgate.demo.agent --port {port}", f"http://127.0.0.1:{port}"))
    assert (project.run(env={"HTTP_PROXY": proxy.url}).code, proxy.requests) == (0, [])


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_the_app_ends_with_the_run(project, number):
    os.mkfifo(project.folder / "alive")
    project.config(config("exec sleep 45 > alive", f"http://127.0.0.1:{free_port()}"))
    process = project.start("run")
    with (project.folder / "alive").open() as alive:  # opens once the app runs, and reads as ended with it
        time.sleep(0.3)
        process.send_signal(number)
        assert select.select([alive], [], [], 20)[0]
    project.finish(process)
