"""The processes that hold a team's function. Each serves one conversation at a time."""

import asyncio
import os
import shlex
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalgate.base.errors import NEEDS_HOST_ACTION, AttemptFailed, UsageError
from evalgate.base.json_values import parse_json
from evalgate.base.processes import GRACE_S, Child
from evalgate.config.runtime import Runtime
from evalgate.targets.child import function_host
from evalgate.targets.program import ANSWER_DECODER

START_S = 120  # for the imports of a large framework, on a cold runner


def host_command(interpreter: str | None, folder: Path, *arguments: str) -> list[str]:
    """The command that runs the function's host. `interpreter` is a path, or a command such as `uv run python`."""
    if interpreter and os.path.isfile(folder / interpreter):
        words = [str(folder / interpreter)]
    else:
        words = shlex.split(interpreter or "python3")
    return [*words, "-u", function_host.__file__, *arguments]


def _shared_code_error(path: object) -> UsageError:
    return UsageError(
        f"the baseline would run {path}, which is not from the files of `baseline-ref`, so both sides would share it",
        "Set `install`, or set PYTHONPATH to the code's folder as a relative path, such as `PYTHONPATH=src`",
    )


async def next_answer(child: Child, request_id: str = "") -> dict[str, Any]:
    """The answer to this request, or without one its greeting.

    Raises AttemptFailed for a crash, and UsageError for a baseline that has loaded the code under test.
    """
    text = await _next_line_after(child, f"{function_host.MARK}{request_id} ".encode())
    try:
        answer: dict[str, Any] = parse_json(text.decode(), ANSWER_DECODER)
    except ValueError as error:
        raise AttemptFailed("bad_reply", "what the function gave is not JSON", str(error)) from None
    if answer["shared"]:
        raise _shared_code_error(answer["shared"])
    if "raised" in answer:
        traceback = answer["traceback"].rstrip()
        for traceback_line in traceback.splitlines():
            child.show(traceback_line.encode(errors="replace"))
        cause = f"the function raised {answer['raised']}"
        raise AttemptFailed("error_event", cause, answer["error"].rstrip(), retryable=True, traceback=traceback)
    return answer


async def _next_line_after(child: Child, mark: bytes) -> bytearray:
    """What follows the mark on its line. Other lines are shown. Raises AttemptFailed if the child ends first."""
    while True:
        line = await child.line()
        if line is None:
            printed = "\n".join(child.last_lines)
            raise AttemptFailed(
                "error_event", f"the function's process {child.ending}", printed or None, retryable=True
            )
        if line.startswith(mark):
            return line[len(mark) :]
        if line:
            child.show(line)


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
        self._waiters: deque[asyncio.Future[Child]] = deque()
        self._starting: set[asyncio.Task[None]] = set()

    async def take(self) -> Child:
        waiter: asyncio.Future[Child] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._serve()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and not waiter.exception():
                self.give_back(waiter.result())
            raise

    def give_back(self, child: Child | None) -> None:
        """Frees a process that was taken. `child` is None if it was killed."""
        self._busy -= 1
        if child:
            self._idle.append(child)
        self._serve()

    def _serve(self) -> None:
        """Hands idle processes to those who wait, and starts new ones for the rest."""
        self._idle = [child for child in self._idle if child.code is None]
        self._waiters = deque(waiter for waiter in self._waiters if not waiter.done())
        while self._waiters and self._idle:
            self._busy += 1
            self._waiters.popleft().set_result(self._idle.pop())
        # Imports keep a processor busy, so more at once would only make each wait longer.
        wanted = min(len(self._waiters), 2 * (os.cpu_count() or 1))
        if self._most:
            wanted = min(wanted, self._most - self._busy)
        while len(self._starting) < wanted:
            task = asyncio.create_task(self._start())
            self._starting.add(task)
            task.add_done_callback(self._after_start)

    def _after_start(self, task: asyncio.Task[None]) -> None:
        """A start that failed fails the conversation that has waited longest."""
        self._starting.discard(task)
        if task.cancelled():
            return
        if error := task.exception():
            for waiter in self._waiters:
                if not waiter.done():
                    waiter.set_exception(error)
                    break
        self._serve()

    async def _start(self) -> None:
        try:
            child = await self._children.start(self._command)
        except OSError as error:
            message = f"`{self._command[0]}` could not be started: {error.strerror}. Check `interpreter`"
            raise AttemptFailed("connection", self._with_container_advice(message)) from None
        try:
            async with asyncio.timeout(START_S):
                hello = await next_answer(child)
        except AttemptFailed as failure:
            child.kill()
            raise self._load_failure(failure.fault.detail) from None
        except TimeoutError:
            child.kill()
            raise self._load_failure(f"it took more than {START_S} s") from None
        if self._tree and not Path(hello["file"] or "/").resolve().is_relative_to(self._tree.resolve()):
            raise _shared_code_error(hello["file"])
        self.takes = hello["takes"]
        self._idle.append(child)

    def _load_failure(self, detail: str | None) -> AttemptFailed:
        message = self._with_container_advice("the function could not be loaded")
        return AttemptFailed("connection", message, detail, retryable=True)

    def _with_container_advice(self, message: str) -> str:
        if self._runtime.machine.in_container:
            return f"{message}. {NEEDS_HOST_ACTION}"
        return message

    async def aclose(self) -> None:
        self._waiters.clear()
        for task in list(self._starting):
            task.cancel()
            with suppress(asyncio.CancelledError, AttemptFailed, UsageError):
                await task
        try:
            await self._let_idle_end()
        finally:
            await self._children.aclose()

    async def _let_idle_end(self) -> None:
        """A host exits when its input closes. The team's exporters and logs are flushed only then."""
        for child in self._idle:
            child.write(b"", last=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_S):
                for child in self._idle:
                    await child.ended()
