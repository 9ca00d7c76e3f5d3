"""Limits on time: for one attempt, and for a user's regex, template, JSONPath or JSON Schema that runs away."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Self

from evalgate.base.errors import AttemptFailed
from evalgate.base.limits import EXPRESSION_SECONDS


class TimeLimit:
    """The time that one attempt may take. Use it in an `async with`, which raises AttemptFailed when it is up."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timeout = asyncio.timeout(None)
        self._left_s = seconds
        self._pauses = 0
        self._entered = False

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._entered = True
        self._restart()
        return self

    async def __aexit__(self, *error: Any) -> None:
        self._entered = False
        try:
            await self._timeout.__aexit__(*error)
        except TimeoutError:
            message = f"no whole answer within the timeout of {self._seconds:g} s"
            raise AttemptFailed("timeout", message, retryable=True) from None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait that is not the agent's doing: a rate limit's, or a judge's."""
        ends_at = self._timeout.when()
        if self._can_move and ends_at:
            self._left_s = ends_at - asyncio.get_running_loop().time()
            self._timeout.reschedule(None)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._restart()

    @property
    def used_s(self) -> float:
        """Pauses left out."""
        ends_at = self._timeout.when()
        if ends_at is None:  # paused
            return self._seconds - self._left_s
        return self._seconds - (ends_at - asyncio.get_running_loop().time())

    @property
    def _can_move(self) -> bool:
        return self._entered and not self._timeout.expired()

    def _restart(self) -> None:
        if self._can_move and not self._pauses:
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._left_s)


class TooSlow(Exception):
    def __str__(self) -> str:
        return f"it took more than the limit of {EXPRESSION_SECONDS:g} s"


def _too_slow(*_: object) -> NoReturn:
    raise TooSlow


@contextmanager
def bounded_time() -> Iterator[None]:
    """Raise TooSlow inside a user's expression that runs away. `re` has no timeout, but heeds signals."""
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    if signal.getsignal(signal.SIGVTALRM) is not _too_slow:
        signal.signal(signal.SIGVTALRM, _too_slow)
    signal.setitimer(signal.ITIMER_VIRTUAL, EXPRESSION_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
