"""`server:` starts the app for the length of the run, for teams with no preview deployment."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import IO

from evalgate.base.errors import NEEDS_HOST_ACTION, Inconclusive, TryFailed
from evalgate.base.processes import GRACE_S, Guard
from evalgate.base.time_limit import TimeLimit
from evalgate.config.inheritance import child_environment
from evalgate.config.settings import Settings
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.net.urls import host_of, is_loopback
from evalgate.suite.schema import ServerConfig

_OUTPUT_SHOWN = 2000


@asynccontextmanager
async def running(config: ServerConfig, folder: Path, settings: Settings, *, private: bool) -> AsyncIterator[None]:
    url = config.url or ""
    if await _answers(url):
        if not config.reuse_existing:  # it may be an old build, and then the run would prove nothing
            advice = "Stop it, choose another port, or set `server.reuse_existing: true`"
            raise Inconclusive(f"something already answers at {host_of(url)}, before `server.command` ran. {advice}")
        yield
        return
    with tempfile.TemporaryFile() as output, closing(Guard()) as guard:
        process = subprocess.Popen(
            config.command,
            shell=True,
            cwd=folder,
            env=child_environment(settings, folder, config.env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        guard.watch(process.pid)
        try:
            if cause := await _start_failure(process, url, config.timeout):
                said = "" if private else _last_words(output, settings)
                advice = NEEDS_HOST_ACTION if settings.in_container else "Run it by hand, and check `server.url`"
                raise Inconclusive(f"`server.command` {cause}. {advice}.{said}")
            yield
        finally:
            _stop(process)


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
    give_up_at = time.monotonic() + GRACE_S
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < give_up_at:
            time.sleep(0.02)
            process.poll()
            os.killpg(process.pid, 0)  # raises once the group is empty
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
