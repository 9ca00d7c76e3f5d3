"""Waits, for a bounded time, until a preview accepts requests: before the run, and after a restart."""

import asyncio
import time

from evalgate.base.errors import AttemptFailed, Inconclusive
from evalgate.base.records import Fault
from evalgate.base.text import joined
from evalgate.base.time_limits import TimeLimit
from evalgate.net import login_walls
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.net.urls import LOOPBACK, host_of

_LONGEST_RESTART_S = 10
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
        if not fault.retryable:
            raise Inconclusive(f"{host} cannot be called: {_in_full(fault)}", _proxy_advice(client))
        if time.monotonic() + pause >= started + seconds:
            cause = f"{host} did not accept requests within {time.monotonic() - started:.0f} s: {_in_full(fault)}"
            if in_container and client.url.host in LOOPBACK and fault.category == "connection":
                raise Inconclusive(cause, _LOCALHOST_IN_CONTAINER)
            advice = "Check that it is deployed at this URL, or raise `target.ready_timeout`"
            raise Inconclusive(cause, joined(". ", _proxy_advice(client), advice))
        await asyncio.sleep(pause)
        pause = min(2 * pause, 2.0)


class Restarts:
    """A restart can outlast a trial's retries. So after a failure, turns are held until the agent answers again."""

    def __init__(self, client: HttpClient, ready_timeout: float) -> None:
        self._client = client
        self._patience_s = min(ready_timeout, _LONGEST_RESTART_S)
        self._may_be_down = False
        self._probing = asyncio.Lock()

    def note(self, fault: Fault) -> None:
        if self._patience_s and fault.retryable and fault.category in ("connection", "http_status"):
            self._may_be_down = True

    async def wait_until_over(self, limit: TimeLimit) -> None:
        if not self._may_be_down:
            return
        with limit.paused():
            async with self._probing:
                if self._may_be_down:
                    await self._wait()

    async def _wait(self) -> None:
        try:
            await wait_until_ready(self._client, self._patience_s, in_container=False)
        except Inconclusive:
            self._patience_s = 0  # an outage, which the attempts report
        self._may_be_down = False


def _in_full(fault: Fault) -> str:
    if fault.detail:
        return f"{fault.message} ({fault.detail})"
    return fault.message


def _proxy_advice(client: HttpClient) -> str | None:
    if client.proxy_variable is None:
        return None
    return f"It is called through the proxy in {client.proxy_variable}: check that, or add the host to NO_PROXY"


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
