"""The processes that hold a team's function. Each serves one conversation at a time."""

import asyncio
import os
import shlex
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalgate.base.errors import NEEDS_HOST_ACTION, TryFailed, UsageError
from evalgate.base.json_values import parse_json
from evalgate.base.processes import Child
from evalgate.config.runtime import Runtime
from evalgate.targets.child import function_host

START_S = 120  # for the imports of a large framework, on a cold runner
_MARK = function_host.MARK.encode()


def host_command(interpreter: str | None, folder: Path, *arguments: str) -> list[str]:
    """`interpreter` is a path, or a command such as `uv run python`."""
    is_path = interpreter and os.path.isfile(folder / interpreter)
    words = [str(folder / interpreter)] if interpreter and is_path else shlex.split(interpreter or "python3")
    return [*words, "-u", function_host.__file__, *arguments]


def shares_code(path: object) -> UsageError:
    found = (
        f"the baseline would run {path}, which is not from the files of `baseline-ref`, so both sides would share it"
    )
    return UsageError(f"{found}. Set PYTHONPATH to the code's folder as a relative path, such as `PYTHONPATH=src`.")


async def next_answer(child: Child) -> dict[str, Any]:
    """Raises TryFailed for a crash, and UsageError for a baseline that has loaded the code under test."""
    while (line := await child.line()) is not None and not line.startswith(_MARK):
        if line:
            child.show(line)
    if line is None:
        said = "\n".join(child.last_lines) or None
        raise TryFailed("error_event", f"the function's process {child.ending}", said, retryable=True)
    try:
        answer: dict[str, Any] = parse_json(line[len(_MARK) :].decode())
    except ValueError as error:
        raise TryFailed("bad_reply", "what the function gave is not JSON", str(error)) from None
    if answer["shared"]:
        raise shares_code(answer["shared"])
    if "raised" in answer:
        lines = answer["traceback"].rstrip().splitlines()
        for each in lines:
            child.show(each.encode(errors="replace"))
        # Its cause first, since outputs show only the start.
        detail = "\n".join([lines[-1], *lines[:-1]])
        raise TryFailed("error_event", f"the function raised {answer['raised']}", detail, retryable=True)
    return answer


class FunctionPool:
    """A conversation takes whichever comes first: a process that is free again, or a new one."""

    def __init__(self, command: Sequence[str], runtime: Runtime, most: int | None, tree: Path | None) -> None:
        self.takes: Sequence[str] = ()  # the names that the function declares
        self._command = command
        self._runtime = runtime
        self._most = most
        self._tree = tree  # a baseline's files
        self._children = runtime.children()
        self._idle: list[Child] = []
        self._busy = 0
        self._waiting: deque[asyncio.Future[Child]] = deque()
        self._starting: set[asyncio.Task[None]] = set()

    async def take(self) -> Child:
        turn: asyncio.Future[Child] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._serve()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self.give_back(turn.result())
            raise

    def give_back(self, child: Child | None) -> None:
        """None for one that was killed."""
        self._busy -= 1
        self._idle += [child] if child else []
        self._serve()

    def _serve(self) -> None:
        self._idle = [child for child in self._idle if child.code is None]
        self._waiting = deque(turn for turn in self._waiting if not turn.done())
        while self._waiting and self._idle:
            self._busy += 1
            self._waiting.popleft().set_result(self._idle.pop())
        # Imports keep a processor busy, so more at once would only make each wait longer.
        wanted = min(len(self._waiting), 2 * (os.cpu_count() or 1), self._most - self._busy if self._most else 2**16)
        while len(self._starting) < wanted:
            self._starting.add(task := asyncio.create_task(self._start()))
            task.add_done_callback(self._started)

    def _started(self, task: asyncio.Task[None]) -> None:
        self._starting.discard(task)
        if task.cancelled():
            return
        if (error := task.exception()) and (turn := next((each for each in self._waiting if not each.done()), None)):
            turn.set_exception(error)
        self._serve()

    async def _start(self) -> None:
        advice = f". {NEEDS_HOST_ACTION}" if self._runtime.settings.in_container else ""
        try:
            child = await self._children.start(self._command)
        except OSError as error:
            cause = f"`{self._command[0]}` could not be started: {error.strerror}. Check `interpreter`{advice}"
            raise TryFailed("connection", cause) from None
        try:
            async with asyncio.timeout(START_S):
                hello = await next_answer(child)
        except (TryFailed, TimeoutError) as failure:
            child.kill()
            said = failure.fault.detail if isinstance(failure, TryFailed) else f"it took more than {START_S} s"
            raise TryFailed("connection", f"the function could not be loaded{advice}", said, retryable=True) from None
        if self._tree and not Path(hello["file"] or "/").resolve().is_relative_to(self._tree.resolve()):
            raise shares_code(hello["file"])
        self.takes = hello["takes"]
        self._idle.append(child)

    async def aclose(self) -> None:
        self._waiting.clear()
        for task in list(self._starting):
            task.cancel()
            with suppress(asyncio.CancelledError, TryFailed, UsageError):
                await task
        await self._children.aclose()
