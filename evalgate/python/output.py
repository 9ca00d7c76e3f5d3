"""What an eval or its child process prints. It may quote a reply, so it is redacted, inert and maybe withheld."""

import io
import os
import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress

from evalgate.base.console import Console
from evalgate.base.threads import started

_STDOUT = 1
_STDERR = 2
_DRAIN_S = 0.5  # how long to wait for the last output: a child that is left running keeps the pipe open


class _Relay(io.TextIOBase):
    """Passes whole lines on to the console, or drops them if there is none."""

    def __init__(self, console: Console | None) -> None:
        self._console = console
        self._partial = ""

    def write(self, text: str) -> int:
        lines, ended, self._partial = (self._partial + text).rpartition("\n")
        if ended and self._console:
            self._console.relay(lines)
        return len(text)

    def fileno(self) -> int:
        return _STDOUT


@contextmanager
def prints_through(console: Console, *, private: bool) -> Iterator[None]:
    """Sends all that is printed through the console. A private run drops it."""
    relay = _Relay(None) if private else _Relay(console)
    with _descriptors_through(console, private=private), redirect_stdout(relay), redirect_stderr(relay):
        yield


@contextmanager
def _descriptors_through(console: Console, *, private: bool) -> Iterator[None]:
    """Redirects the file descriptors themselves, which child processes write to."""
    read, write = os.pipe()

    def relay() -> None:
        with open(read, errors="replace") as pipe:
            for line in pipe:
                if not private:
                    console.relay(line.removesuffix("\n"))

    with ExitStack() as undo:
        with suppress(OSError):  # a stream in memory has no descriptor
            if console.stream.fileno() == _STDOUT:
                encoding = console.stream.encoding
                real_stdout = open(os.dup(_STDOUT), "w", encoding=encoding, errors="replace")  # noqa: SIM115
                undo.callback(real_stdout.close)
                undo.callback(setattr, console, "stream", console.stream)
                console.stream = real_stdout
        undo.callback(wait, [started(relay)], _DRAIN_S)
        for descriptor in (_STDOUT, _STDERR):
            saved = os.dup(descriptor)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(write, descriptor)
        os.close(write)
        undo.callback(sys.stdout.flush)
        yield
