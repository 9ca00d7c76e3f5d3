"""The team's own programs, each in a process group that ends with the run."""

import asyncio
import os
import signal
import string
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from evalgate.base import limits

GRACE_S = 2
_LAST_LINES = 40
_LONGEST_LINE = 64 * 1024  # of a log
_OF_A_TOKEN = (string.ascii_letters + string.digits + "+/=%._-").encode()
# Its input closes when this process ends, even by SIGKILL. The last line names the groups that were still alive.
_GUARD = f"""while read -r line; do groups=$line; done
[ -n "$groups" ] && {{ kill -s TERM -- $groups; sleep {GRACE_S}; kill -s KILL -- $groups; }}"""


def without_runner_tokens(environ: Mapping[str, str]) -> dict[str, str]:
    """The action's inputs and the runner's own tokens reach no program of the team's."""
    return {name: value for name, value in environ.items() if not name.startswith(("INPUT_", "ACTIONS_"))}


class Guard:
    """Ends process groups if this process is killed before it can."""

    def __init__(self) -> None:
        self._groups: set[int] = set()
        quiet: dict[str, Any] = {
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
            "env": {"PATH": os.defpath},
        }
        self._process = subprocess.Popen(_GUARD, shell=True, stdin=subprocess.PIPE, start_new_session=True, **quiet)

    def watch(self, group: int) -> None:
        self._groups.add(group)
        self._tell()

    def release(self, group: int) -> None:
        self._groups.discard(group)
        self._tell()

    def _tell(self) -> None:
        if self._process.stdin and not self._process.stdin.closed:
            with suppress(OSError):
                os.write(self._process.stdin.fileno(), " ".join(f"-{group}" for group in self._groups).encode() + b"\n")

    def close(self) -> None:
        with self._process:
            self._process.kill()


class Child(asyncio.SubprocessProtocol):
    """Its standard output is kept for the caller. Its standard error goes to `show`, line by line."""

    def __init__(self, show: Callable[[str], None], guard: Guard) -> None:
        self.output = bytearray()
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.overflowed = False
        self._show = show
        self._guard = guard
        self._partial = b""
        self._changed = asyncio.Event()
        self._ended = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.SubprocessTransport = transport
        self._guard.watch(transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.output += data
            self._changed.set()
            if len(self.output) > limits.REPLY_BYTES:
                self.overflowed = True
                self.output = bytearray()
                self.kill()
        else:
            *lines, partial = (self._partial + data).split(b"\n")
            self._partial = partial[:_LONGEST_LINE]
            for line in lines:
                self.show(line)

    def process_exited(self) -> None:
        self._signal_group(signal.SIGKILL)  # what it left running would hold the pipes open
        self._guard.release(self._transport.get_pid())
        asyncio.get_running_loop().call_later(GRACE_S, self._transport.close)  # one that left the group still does

    def connection_lost(self, exc: Exception | None) -> None:
        if self._partial:
            self.show(self._partial)
        self._transport.close()
        self._ended.set()
        self._changed.set()

    def show(self, line: bytes | bytearray) -> None:
        if len(line) >= _LONGEST_LINE:  # cut between words, so that no half of a secret is left
            line = line[:_LONGEST_LINE].rstrip(_OF_A_TOKEN) + " …".encode()
        text = line.decode(errors="replace").rstrip()
        self.last_lines.append(text)
        self._show(text)

    @property
    def code(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def ending(self) -> str:
        """Completes "it ..."."""
        if self.overflowed:
            return f"printed more than the limit of {limits.REPLY_BYTES // limits.MIB} MiB"
        code = self.code or 0
        if code < 0:
            return f"was ended by signal {-code}"
        return f"exited with code {code}"

    def write(self, data: bytes, *, last: bool = False) -> None:
        pipe: Any = self._transport.get_pipe_transport(0)
        if not pipe.is_closing():
            pipe.write(data)
            if last:
                pipe.close()

    async def line(self) -> bytearray | None:
        """The next line of its output, or None once it has ended."""
        while (end := self.output.find(b"\n")) < 0:
            if self._ended.is_set():
                return None
            self._changed.clear()
            await self._changed.wait()
        line, self.output = self.output[:end], self.output[end + 1 :]
        return line

    async def ended(self) -> None:
        await self._ended.wait()

    def kill(self) -> None:
        if self.code is None:
            self._signal_group(signal.SIGKILL)

    def _signal_group(self, number: int) -> bool:
        """Whether any of its processes was left to get it."""
        try:
            os.killpg(self._transport.get_pid(), number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


class Service(Child):
    """An app that runs until it is stopped. Its command may exit and leave it running."""

    def process_exited(self) -> None:
        pass

    async def stop(self) -> None:
        """The whole group, since the shell's children hold the port."""
        give_up_at = time.monotonic() + GRACE_S
        is_alive = self._signal_group(signal.SIGTERM)
        try:
            while is_alive and time.monotonic() < give_up_at:
                await asyncio.sleep(0.02)
                is_alive = self._signal_group(0)
        finally:
            if is_alive:
                self._signal_group(signal.SIGKILL)
            self._guard.release(self._transport.get_pid())


_C = TypeVar("_C", bound=Child)


class Children:
    """Starts programs in one folder with one environment. A command that is a text goes to the shell."""

    def __init__(self, folder: Path, environ: Mapping[str, str], show: Callable[[str], None]) -> None:
        self._folder = folder
        self._environ = environ
        self._show = show
        self._guard: Guard | None = None
        self._started: list[Child] = []

    async def start(self, command: str | Sequence[str], variables: Mapping[str, str] | None = None) -> Child:
        """Raises OSError."""
        return await self._spawn(Child, command, env={**self._environ, **(variables or {})})

    async def start_service(self, command: str, log: IO[bytes]) -> Service:
        """It writes to a file, so that it never waits for us to read."""
        return await self._spawn(Service, command, env=self._environ, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    async def _spawn(self, kind: type[_C], command: str | Sequence[str], **options: Any) -> _C:
        if isinstance(command, str):
            command = ["/bin/sh", "-c", command]
        if self._guard is None:
            self._guard = Guard()
        child = kind(self._show, self._guard)
        loop = asyncio.get_running_loop()
        await loop.subprocess_exec(lambda: child, *command, cwd=self._folder, start_new_session=True, **options)
        self._started = [earlier for earlier in self._started if earlier.code is None]
        self._started.append(child)
        return child

    async def run(
        self, command: str | Sequence[str], given: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> Child:
        """To its end. If the wait is cancelled, it is killed."""
        child = await self.start(command, variables)
        try:
            child.write(given, last=True)
            await child.ended()
        finally:
            child.kill()
        return child

    async def aclose(self) -> None:
        for child in self._started:
            child.kill()
        for child in self._started:
            await child.ended()
        if self._guard:
            self._guard.close()
