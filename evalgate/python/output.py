"""What an eval or its child process prints. It may quote a reply, so it is redacted, inert and maybe withheld."""

import io
import os
import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress

from evalgate.base.console import Console
from evalgate.base.threads import started

_STDOUT, _STDERR = 1, 2
_LAST_WORDS_S = 0.5  # a child that is left running keeps the pipe open


class _Relay(io.TextIOBase):
    def __init__(self, console: Console | None) -> None:
        self._console = console
        self._partial = ""

    def write(self, text: str) -> int:
        lines, ended, self._partial = (self._partial + text).rpartition("\n")
        if ended and self._console:
            self._console.say(lines)
        return len(text)

    def fileno(self) -> int:
        return _STDOUT


@contextmanager
def prints_through(console: Console, *, private: bool) -> Iterator[None]:
    relay = _Relay(None if private else console)
    with _descriptors_through(console, private=private), redirect_stdout(relay), redirect_stderr(relay):
        yield


@contextmanager
def _descriptors_through(console: Console, *, private: bool) -> Iterator[None]:
    read, write = os.pipe()

    def relay() -> None:
        with open(read, errors="replace") as pipe:
            for line in pipe:
                if not private:
                    console.say(line.removesuffix("\n"))

    with ExitStack() as undo:
        with suppress(OSError):  # a stream in memory has no descriptor
            if console.stream.fileno() == _STDOUT:
                own = open(os.dup(_STDOUT), "w", encoding=console.stream.encoding, errors="replace")  # noqa: SIM115
                undo.callback(own.close)
                undo.callback(setattr, console, "stream", console.stream)
                console.stream = own
        undo.callback(wait, [started(relay)], _LAST_WORDS_S)
        for descriptor in (_STDOUT, _STDERR):
            undo.callback(os.close, saved := os.dup(descriptor))
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(write, descriptor)
        os.close(write)
        undo.callback(sys.stdout.flush)
        yield
