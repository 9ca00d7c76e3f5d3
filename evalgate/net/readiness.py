"""Waits, for a bounded time, until a preview accepts requests."""

import asyncio
import time

from evalgate.base.errors import AttemptFailed, Inconclusive
from evalgate.base.records import Fault
from evalgate.base.time_limits import TimeLimit
from evalgate.net import login_walls
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.net.urls import LOOPBACK, host_of

_LOCALHOST_IN_CONTAINER = (
    "Here localhost is the action's own container, not the runner. Change the step to `uses: org/evalgate/host@v1`, "
    "or run the agent under `services:` and use http://<service name>:<port>"
)


async def wait_until_ready(client: HttpClient, seconds: float, *, in_container: bool) -> None:
    """Raises Inconclusive for a preview behind a login wall, or one that is still dead after `seconds`."""
    started, host = time.monotonic(), host_of(client.address)
    pause = 0.05
    while fault := await _probe(client, max(1.0, started + seconds - time.monotonic())):
        if fault.category == "protected":
            raise Inconclusive(f"{host} {fault.message}")
        if not fault.retryable or time.monotonic() + pause >= started + seconds:
            cause = f"{host} did not accept requests within {time.monotonic() - started:.0f} s: {fault.message}"
            if fault.detail:
                cause += f" ({fault.detail})"
            if in_container and client.url.host in LOOPBACK and fault.category == "connection":
                raise Inconclusive(cause, _LOCALHOST_IN_CONTAINER)
            raise Inconclusive(cause, "Check that it is deployed at this URL, or raise `target.ready_timeout`")
        await asyncio.sleep(pause)
        pause = min(2 * pause, 2.0)


async def _probe(client: HttpClient, seconds: float) -> Fault | None:
    """One GET, which carries no message and so costs nothing."""
    try:
        async with TimeLimit(seconds), client.open(Request(method="GET")) as reply:
            response = reply.response
            body = "" if response.is_success else await reply.text()  # a 200 may be an endless stream
    except AttemptFailed as failure:
        return failure.fault
    if wall := login_walls.login_wall(response, body):
        return AttemptFailed("protected", wall).fault
    if login_walls.not_deployed(response, body):
        message = f"its host answers HTTP {response.status_code} in its place"
        return AttemptFailed("http_status", message, retryable=True).fault
    return None
