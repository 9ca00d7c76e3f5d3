"""Finds the turns that left a worker behind. It keeps their trace, though it goes on to do later turns' jobs.

It runs beside `recorder.py`, under the team's interpreter.
"""

from __future__ import annotations

import asyncio
import inspect
import multiprocessing.queues
import queue
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

_POOLS = (asyncio.LifoQueue, queue.LifoQueue)  # these hold connections, not jobs


class SharedWorkers:
    def __init__(self) -> None:
        self.began_ns: dict[int, int] = {}  # by the trace of each turn
        self._shared_since_ns: dict[int, int] = {}  # by the trace of each turn that has such a worker

    def may_have_begun(self, span: Any, trace_id: int) -> bool:
        return trace_id in self._shared_since_ns and span.start_time >= self._shared_since_ns[trace_id]

    def watch_hand_overs(self, current_trace: Callable[[], int]) -> None:
        """A worker shows itself by taking, in its own turn's trace, from where a later turn has put something."""

        def note_giver(channel: Any) -> None:
            began_ns = self.began_ns.get(current_trace(), 0)
            if began_ns > getattr(channel, "_evalgate_giver_ns", 0) and not isinstance(channel, _POOLS):
                channel._evalgate_giver_ns = began_ns

        def note_taker(channel: Any) -> None:
            trace_id = current_trace()
            if trace_id in self.began_ns and self.began_ns[trace_id] < getattr(channel, "_evalgate_giver_ns", 0):
                self._shared_since_ns.setdefault(trace_id, time.time_ns())

        simple_queue = type("SimpleQueue", (queue.SimpleQueue,), {})  # the methods of a built-in type cannot be set
        queue.SimpleQueue = simple_queue  # type: ignore[misc,assignment]
        for kind, givers, takers in (
            (asyncio.Queue, ["put_nowait"], ["get_nowait"]),
            (queue.Queue, ["put"], ["get"]),
            (simple_queue, ["put", "put_nowait"], ["get", "get_nowait"]),
            (multiprocessing.queues.Queue, ["put"], ["get"]),
            (asyncio.Event, ["set"], ["wait"]),
        ):
            for name in givers:
                _call_before(kind, name, note_giver)
            for name in takers:
                _call_after(kind, name, note_taker)


def _call_before(kind: Any, name: str, hook: Callable[[Any], None]) -> None:
    method = getattr(kind, name)

    @wraps(method)
    def call(instance: Any, /, *arguments: Any, **options: Any) -> Any:
        hook(instance)
        return method(instance, *arguments, **options)

    setattr(kind, name, call)


def _call_after(kind: Any, name: str, hook: Callable[[Any], None]) -> None:
    method = getattr(kind, name)

    def call(instance: Any, /, *arguments: Any, **options: Any) -> Any:
        result = method(instance, *arguments, **options)
        hook(instance)
        return result

    async def call_and_wait(instance: Any, /, *arguments: Any, **options: Any) -> Any:
        result = await method(instance, *arguments, **options)
        hook(instance)
        return result

    setattr(kind, name, wraps(method)(call_and_wait if inspect.iscoroutinefunction(method) else call))
