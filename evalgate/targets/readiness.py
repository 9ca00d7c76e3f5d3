"""Waits, for a bounded time, until a preview accepts requests."""

import asyncio
import time
from contextlib import aclosing

from evalgate.errors import Inconclusive, TryFailed
from evalgate.model import Fault
from evalgate.targets import walls
from evalgate.targets.target import LOOPBACK, host_of
from evalgate.targets.transport import Endpoint, Request, Wire

_LOCALHOST_IN_CONTAINER = (
    "Here localhost is the action's own container, not the runner. Run the agent under `services:` and use "
    "http://<service name>:<port>, start it with `server:` in the config, or bind it to 0.0.0.0 on the runner "
    "and use the Docker bridge's address, normally http://172.17.0.1:<port>"
)


async def wait_until_ready(endpoint: Endpoint, seconds: float, *, in_container: bool) -> None:
    """Raises Inconclusive for a preview that is walled, or still dead after `seconds`."""
    started = time.monotonic()
    pause = 0.05
    async with aclosing(Wire()) as wire:
        while fault := await _probe(wire, endpoint, max(1.0, started + seconds - time.monotonic())):
            if fault.category == "protected":
                raise Inconclusive(f"{host_of(endpoint.url)} {fault.message}")
            if not fault.retryable or time.monotonic() + pause >= started + seconds:
                own_container = in_container and endpoint.parsed_url.host in LOOPBACK and fault.category == "connection"
                advice = "Check that it is deployed at this URL, or raise `target.ready_timeout`"
                raise Inconclusive(
                    f"{host_of(endpoint.url)} did not accept requests within {time.monotonic() - started:.0f} s: "
                    f"{fault.message}{f' ({fault.detail})' if fault.detail else ''}. "
                    f"{_LOCALHOST_IN_CONTAINER if own_container else advice}"
                )
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2.0)


async def _probe(wire: Wire, endpoint: Endpoint, seconds: float) -> Fault | None:
    """One GET, which carries no message and so costs nothing."""
    try:
        async with wire.time_limit(seconds), wire.open(endpoint, Request(method="GET")) as reply:
            response = reply.response
            body = "" if response.is_success else await reply.text()  # a 200 may be an endless stream
    except TryFailed as failure:
        return failure.fault
    if wall := walls.login_wall(response, body):
        return TryFailed("protected", wall).fault
    if walls.not_deployed(response, body):
        return TryFailed(
            "http_status", f"its host answers HTTP {response.status_code} in its place", retryable=True
        ).fault
    return None
