"""Runs calls that block, a library's or an eval's, where neither the deadline nor the exit waits for them."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn, TypeVar

_T = TypeVar("_T")
_PATIENCE_S = 2


def started(work: Callable[[], _T]) -> Future[_T]:
    """Not in an executor, whose threads are joined at exit."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def in_thread(work: Callable[[], _T]) -> _T:
    return await asyncio.wrap_future(started(work))


class AbandonedAtExit(ThreadPoolExecutor):
    """For `asyncio.to_thread`, so that an eval's thread cannot keep a run from ending."""

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        return started(partial(fn, *args, **kwargs))


def leave(code: int) -> NoReturn:
    """Exit, and do not wait long for threads that an eval left running."""
    deadline = threading.Timer(_PATIENCE_S, os._exit, [code])
    deadline.daemon = True
    deadline.start()
    sys.exit(code)
