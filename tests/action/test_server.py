import socket
import sys

from tests.action.suites import SUITE


def test_an_app_that_cannot_start_leaves_no_bytecode_and_the_message_says_what_the_container_has(runner, project):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        url = f"http://127.0.0.1:{spare.getsockname()[1]}"
    project.write("app.py", "import a_server_that_is_not_installed")
    project.config(SUITE + f"server: {{command: '{sys.executable} -c \"import app\"', url: '{url}'}}")
    result = runner.run()
    assert (result.code, "pip install" in result.summary) == (3, True)
    assert not list(project.folder.rglob("__pycache__"))
