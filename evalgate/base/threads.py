"""Azure's and Databricks' libraries block. Their calls run where neither the deadline nor the exit waits for them."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


def started(work: Callable[[], _T]) -> Future[_T]:
    """Not in an executor, whose threads are joined at exit."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def in_thread(work: Callable[[], _T]) -> _T:
    return await asyncio.wrap_future(started(work))
