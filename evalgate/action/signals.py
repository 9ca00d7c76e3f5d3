"""A cancelled job gets SIGINT, then SIGTERM 7.5 s later, and is then killed."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

_CANCELS = (signal.SIGINT, signal.SIGTERM)


class Cancelled(KeyboardInterrupt):
    """A KeyboardInterrupt, so that libraries and users' evals let it through."""


class _OutOfTime(KeyboardInterrupt):
    pass


class Signals:
    """Use it in a `with`. While the engine runs, it answers signals itself."""

    def __enter__(self) -> "Signals":
        self._interrupting = False
        self._earlier = {number: signal.signal(number, self._cancel) for number in _CANCELS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _cancel(self, number: int, _: FrameType | None) -> None:
        if self._interrupting:
            self._interrupting = False  # a second signal must not cut the clean-up short
            raise Cancelled(signal.Signals(number).name)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """In here the first signal raises Cancelled, wherever the program waits. Outside, signals do nothing."""
        self._interrupting = True
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _CANCELS)  # entrypoint.py held them back
            yield
        finally:
            self._interrupting = False


def _out_of_time(*_: object) -> NoReturn:
    raise _OutOfTime


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Abandon the block when its time is up, in the middle of a call if need be."""
    earlier = signal.signal(signal.SIGALRM, _out_of_time)
    with suppress(_OutOfTime):
        try:
            signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)
