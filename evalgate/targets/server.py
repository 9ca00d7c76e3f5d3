"""`server:` starts the app for the length of the run, for teams with no preview deployment."""

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import IO

from evalgate.base.errors import NEEDS_HOST_ACTION, AttemptFailed, Inconclusive
from evalgate.base.processes import Service
from evalgate.base.time_limits import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.net.urls import host_of
from evalgate.targets.config import ServerConfig

_LOG_SHOWN = 2000


@asynccontextmanager
async def running_server(config: ServerConfig, runtime: Runtime) -> AsyncIterator[None]:
    """Raises Inconclusive if the app does not start."""
    url = config.url or ""
    if await _answers(url):
        if not config.reuse_existing:  # it may be an old build, and then the run would prove nothing
            raise Inconclusive(
                f"something already answers at {host_of(url)}, before `server.command` ran",
                "Stop it, choose another port, or set `server.reuse_existing: true`",
            )
        yield
        return
    with tempfile.TemporaryFile() as log:
        async with aclosing(runtime.children(variables=config.env)) as children:
            app = await children.start_service(config.command, log)
            try:
                cause = await _why_not_started(app, url, config.timeout)
                if cause:
                    raise Inconclusive(f"`server.command` {cause}", _advice(log, runtime))
                yield
            finally:
                # On SIGTERM, uvicorn ends without sending its last spans.
                await app.stop(signal.SIGINT if runtime.tracing else signal.SIGTERM)


async def _why_not_started(app: Service, url: str, seconds: float) -> str | None:
    give_up_at = time.monotonic() + seconds
    while not await _answers(url):
        if app.code:  # a command that exits 0 may have left the app running behind it
            return f"{app.ending} before it answered at {host_of(url)}"
        if time.monotonic() > give_up_at:
            return f"did not answer at {host_of(url)} within {seconds:g} s (`server.timeout`)"
        await asyncio.sleep(0.1)
    return None


async def _answers(url: str) -> bool:
    try:
        async with aclosing(HttpClient(url)) as client, TimeLimit(5), client.open(Request(method="GET")):
            return True
    except AttemptFailed:
        return False


def _advice(log: IO[bytes], runtime: Runtime) -> str:
    advice = "Run it by hand, and check `server.url`"
    if runtime.machine.in_container:
        advice = NEEDS_HOST_ACTION
    if runtime.private:
        return advice
    # Far more than is shown, so that the redactor sees any secret whole.
    size = log.seek(0, os.SEEK_END)
    log.seek(max(0, size - 100 * _LOG_SHOWN))
    printed = runtime.machine.console.redactor.text(log.read().decode(errors="replace")).strip()
    if printed:
        return f"{advice}. It printed: {printed[-_LOG_SHOWN:]}"
    return advice
