"""Runs other people's servers on loopback, with their telemetry off."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2

from tests.project import BASE_ENVIRONMENT

QUIET = {"DO_NOT_TRACK": "true", "OTEL_SDK_DISABLED": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}


@contextmanager
def running(command, folder, **environment):
    """Yields the server's URL. `{port}` in a word of the command becomes a free port."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(word).replace("{port}", str(port)) for word in command],
            cwd=folder,
            env=BASE_ENVIRONMENT | QUIET | {"HOME": str(folder)} | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 240
        while not _answers(url):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        httpx2.get(f"{url}/health", trust_env=False)
    except httpx2.TransportError:
        return False
    return True
