"""The process's signals. Only the command line and the action import this."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from evalgate.base.cancellation import Cancellation

# A cancelled job gets SIGINT, then SIGTERM 7.5 s later, and is then killed.
CANCELLING = (signal.SIGINT, signal.SIGTERM)
_HANG_UP = getattr(signal, "SIGHUP", None)  # not on Windows


@contextmanager
def cancelled_by_signals() -> Iterator[Cancellation]:
    cancellation = Cancellation()

    def cancel(number: int, _: object) -> None:
        cancellation.request(signal.Signals(number).name)

    heard = list(CANCELLING)
    if _HANG_UP and signal.getsignal(_HANG_UP) != signal.SIG_IGN:  # `nohup` ignores it
        heard.append(_HANG_UP)
    earlier = {number: signal.signal(number, cancel) for number in heard}
    try:
        yield cancellation
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _OutOfTime(KeyboardInterrupt):
    pass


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
