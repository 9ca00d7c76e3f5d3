"""When a call that failed is made again. Agents, judges, GitHub, Azure and MLflow all follow this one policy."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from evalgate.base.frozen import frozen

if TYPE_CHECKING:
    from tenacity import RetryCallState

_T = TypeVar("_T")


class Retryable(Exception):
    """A failure that says whether the same call may work later."""

    retryable = False
    retry_after_s: float | None = None  # the wait that the other side asked for


@frozen
class RetryPolicy:
    """The last failure is raised once the retries are used up, or if the next wait would pass the deadline."""

    retries: int
    deadline: float = math.inf  # on the monotonic clock

    async def call(self, work: Callable[[], Awaitable[_T]]) -> _T:
        # Most calls work at once, and tenacity's loop would add a twentieth to a run's processor time.
        try:
            return await work()
        except Retryable as failure:
            first_failure = failure
        from tenacity import AsyncRetrying

        async for attempt in AsyncRetrying(**self._rules()):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first_failure
                result = await work()
        return result

    def call_blocking(self, work: Callable[[], _T]) -> _T:
        from tenacity import Retrying

        return Retrying(**self._rules())(work)

    def _rules(self) -> dict[str, Any]:
        from tenacity import retry_if_exception, wait_random_exponential

        backoff = wait_random_exponential(multiplier=0.5, max=8)

        def pause_s(state: "RetryCallState") -> float:
            return max(backoff(state), _asked_wait_s(state))

        def gives_up(state: "RetryCallState") -> bool:
            return state.attempt_number > self.retries or time.monotonic() + state.upcoming_sleep > self.deadline

        return {"retry": retry_if_exception(_may_pass), "wait": pause_s, "stop": gives_up, "reraise": True}


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Retryable) and error.retryable


def _asked_wait_s(state: "RetryCallState") -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, Retryable) and error.retry_after_s:
        return error.retry_after_s
    return 0
