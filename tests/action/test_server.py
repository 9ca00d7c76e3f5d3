import socket
import sys

import pytest

from tests.action.suites import SUITE
from tests.repository import FUNCTION
from tests.suites import one


def test_an_app_that_cannot_start_leaves_no_bytecode_and_the_message_says_what_the_container_has(runner, project):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        url = f"http://127.0.0.1:{spare.getsockname()[1]}"
    project.write("app.py", "import a_server_that_is_not_installed")
    project.config(SUITE + f"server: {{command: '{sys.executable} -c \"import app\"', url: '{url}'}}")
    result = runner.run()
    assert (result.code, "org/evalgate/host@v1" in result.summary) == (3, True)
    assert not list(project.folder.rglob("__pycache__"))


@pytest.mark.parametrize("target", [FUNCTION, {"protocol": "command", "command": "node-absent agent.mjs"}])
def test_what_the_container_lacks_points_to_the_host_action(runner, project, target):
    project.write("app.py", "import a_framework_that_is_not_installed")
    project.config({"target": target, "retries": 0, "evals": [one()]})
    assert "org/evalgate/host@v1" in runner.run().summary
    assert "org/evalgate/host@v1" not in runner.run(env={"EVALGATE_ON_RUNNER": "1"}).summary
