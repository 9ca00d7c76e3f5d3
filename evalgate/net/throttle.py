"""How many requests one service gets at once. It shrinks on a 429 and climbs back."""

import asyncio
import math
import time
from collections import deque

FIRST_CALM_S = 2.0
LONGEST_CALM_S = 30.0
# A service that accepts nothing for this long, beyond the waits it asked for, is not merely busy.
PATIENCE_S = 120.0


class Throttle:
    def __init__(self, ceiling: int | None, deadline: float) -> None:
        self._ceiling = ceiling or math.inf
        self._limit = self._ceiling
        self._deadline = deadline
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._resume_at = 0.0
        self._climb_at = 0.0
        self._calm_s = FIRST_CALM_S
        self._give_up_at: float | None = None

    def try_enter(self) -> bool:
        free = not self._waiting and self._has_room()
        if free:
            self._in_flight += 1
        return free

    async def enter(self) -> None:
        """Wait for a place, first come first served."""
        place = asyncio.get_running_loop().create_future()
        self._waiting.append(place)
        self._admit()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def accepted(self) -> None:
        self._give_up_at = None
        if self._waiting and self._limit < self._ceiling and time.monotonic() >= self._climb_at:
            self._limit += 1

    def refused(self, wait_s: float) -> str | None:
        """Note a 429 for a request that is still in flight. Gives the cause if waiting is of no use."""
        now = time.monotonic()
        if now + wait_s > self._deadline:
            return f"asks for a wait of {wait_s:,.0f} s, past the run's deadline"
        self._give_up_at = self._give_up_at or now + wait_s + PATIENCE_S
        if now > self._give_up_at:
            return f"on every request for {PATIENCE_S:.0f} s"
        if now >= self._climb_at:  # the first refusal of a burst: stay calm for longer after each one
            if not self._climb_at or now > self._climb_at + LONGEST_CALM_S:
                self._calm_s = FIRST_CALM_S
            else:
                self._calm_s = min(2 * self._calm_s, LONGEST_CALM_S)
        self._limit = max(1, min(self._limit, self._in_flight - 1))
        self._resume_at = max(self._resume_at, now + wait_s)
        self._climb_at = self._resume_at + self._calm_s
        asyncio.get_running_loop().call_later(wait_s + 0.002, self._admit)
        return None

    def _has_room(self) -> bool:
        return self._in_flight < self._limit and time.monotonic() >= self._resume_at

    def _admit(self) -> None:
        while self._waiting and self._has_room():
            place = self._waiting.popleft()
            if not place.cancelled():
                self._in_flight += 1
                place.set_result(None)
