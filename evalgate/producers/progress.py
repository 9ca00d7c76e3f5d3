"""Shows that a run is alive: a bar on a terminal, plain heartbeat lines in a CI log."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from evalgate.base.console import Console

HEARTBEAT_S = 10.0


class Progress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._expected = 0  # trials
        self._done: Counter[str] = Counter()
        self.waiting_for: str | None = None  # what the run is doing while no attempt ends

    def expect(self, trials: int) -> None:
        self._expected += trials

    def advance(self, disposition: str) -> None:
        self._done[disposition] += 1

    @property
    def done(self) -> int:
        return self._done.total()

    def _state(self) -> str:
        done = self._done
        state = f"{done['passed']:,} passed, {done['behavior_failure']:,} failed"
        state += f", {done['infrastructure_failure']:,} could not run"
        if self.waiting_for:
            state += f"; waiting for {self.waiting_for}"
        return state

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        show = self._bar if self._console.stream.isatty() else self._heartbeat
        task = asyncio.create_task(show())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _heartbeat(self) -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            elapsed = time.monotonic() - started
            self._console.say(f"[{elapsed:.0f} s] {self.done:,} of {self._expected:,} trials: {self._state()}")

    async def _bar(self) -> None:
        import rich.console
        import rich.progress as columns

        shown = (columns.BarColumn(), columns.MofNCompleteColumn(), columns.TimeElapsedColumn())
        state = columns.TextColumn("{task.description}", markup=False)
        screen = rich.console.Console(file=self._console.stream)
        with columns.Progress(*shown, state, console=screen, transient=True, auto_refresh=False) as bar:
            task = bar.add_task("")
            while True:
                bar.update(task, total=self._expected, completed=self.done, description=self._state(), refresh=True)
                await asyncio.sleep(0.1)
