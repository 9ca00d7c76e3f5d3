"""The time that one try may take. Whatever the try waits for is ended when it is up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from evalgate.base.errors import TryFailed


class TimeLimit:
    """Use it in an `async with`, which raises TryFailed when the time is up."""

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
            raise TryFailed("timeout", message, retryable=True) from None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait that is not the agent's doing: a rate limit's, or a judge's."""
        if self._can_move and (ends_at := self._timeout.when()):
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
        return self._seconds - (ends_at - asyncio.get_running_loop().time() if ends_at else self._left_s)

    @property
    def _can_move(self) -> bool:
        return self._entered and not self._timeout.expired()

    def _restart(self) -> None:
        if self._can_move and not self._pauses:
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._left_s)
