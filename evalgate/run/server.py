"""`server:` starts the app for the length of the run, for teams with no preview deployment."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import IO, Any

from evalgate.base.errors import Inconclusive, TryFailed
from evalgate.base.time_limit import TimeLimit
from evalgate.config.settings import Settings
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.net.urls import host_of, is_loopback
from evalgate.suite.schema import ServerConfig
from evalgate.suite.types import Suite

_GRACE_S = 2.0
_OUTPUT_SHOWN = 2000
_IN_CONTAINER = (
    "The action's container has only Python and pip, so begin it with `pip install --target DIR ... && PYTHONPATH=DIR`"
)
_RUNNER_TOKENS = ("INPUT_", "ACTIONS_")


@asynccontextmanager
async def running(config: ServerConfig, suite: Suite, settings: Settings) -> AsyncIterator[None]:
    url = config.url or ""
    if await _answers(url):
        if not config.reuse_existing:  # it may be an old build, and then the run would prove nothing
            advice = "Stop it, choose another port, or set `server.reuse_existing: true`"
            raise Inconclusive(f"something already answers at {host_of(url)}, before `server.command` ran. {advice}")
        yield
        return
    inherited = {name: value for name, value in settings.environ.items() if not name.startswith(_RUNNER_TOKENS)}
    if settings.in_container:  # it would belong to root, and block a later step or checkout
        inherited["PYTHONDONTWRITEBYTECODE"] = "1"
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            config.command,
            shell=True,
            cwd=suite.path.parent,
            env=inherited | config.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        guard = _guard(process.pid)
        try:
            if cause := await _start_failure(process, url, config.timeout):
                said = "" if suite.config.report.private else _last_words(output, settings)
                advice = _IN_CONTAINER if settings.in_container else "Run it by hand"
                raise Inconclusive(f"`server.command` {cause}. {advice}, and check `server.url`.{said}")
            yield
        finally:
            _stop(process)
            with guard:
                guard.kill()


def _guard(group: int) -> "subprocess.Popen[bytes]":
    """Ends the app if this process is killed: its pipe then closes."""
    script = f"read _; kill -s TERM -- -{group} && sleep {_GRACE_S:.0f} && kill -s KILL -- -{group}"
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, start_new_session=True, **quiet)


async def _start_failure(process: "subprocess.Popen[bytes]", url: str, seconds: float) -> str | None:
    give_up_at = time.monotonic() + seconds
    while not await _answers(url):
        if process.poll():  # a command that exits 0 may have left the app running behind it
            return f"exited with code {process.returncode} before it answered at {host_of(url)}"
        if time.monotonic() > give_up_at:
            return f"did not answer at {host_of(url)} within {seconds:g} s (`server.timeout`)"
        await asyncio.sleep(0.1)
    return None


async def _answers(url: str) -> bool:
    with suppress(TryFailed):
        async with (
            aclosing(HttpClient(url, direct=is_loopback(url))) as client,
            TimeLimit(5),
            client.open(Request(method="GET")),
        ):
            return True
    return False


def _last_words(output: IO[bytes], settings: Settings) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - 100 * _OUTPUT_SHOWN))
    said = settings.console.redactor.text(output.read().decode(errors="replace")).strip()[-_OUTPUT_SHOWN:]
    return f" It printed: {said}" if said else ""


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """The whole group, since the shell's children hold the port."""
    give_up_at = time.monotonic() + _GRACE_S
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < give_up_at:
            time.sleep(0.02)
            process.poll()
            os.killpg(process.pid, 0)  # raises once the group is empty
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
