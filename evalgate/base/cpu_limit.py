"""Stops a user's regex, template, JSONPath or JSON Schema that runs away."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from evalgate.base.limits import EXPRESSION_SECONDS


class TooSlow(Exception):
    def __str__(self) -> str:
        return f"it took more than the limit of {EXPRESSION_SECONDS:g} s"


def _too_slow(*_: object) -> NoReturn:
    raise TooSlow


@contextmanager
def bounded_time() -> Iterator[None]:
    """Raise TooSlow inside a user's expression that runs away. `re` has no timeout, but heeds signals."""
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    if signal.getsignal(signal.SIGVTALRM) is not _too_slow:
        signal.signal(signal.SIGVTALRM, _too_slow)
    signal.setitimer(signal.ITIMER_VIRTUAL, EXPRESSION_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
