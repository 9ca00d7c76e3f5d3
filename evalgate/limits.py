"""The stated limits (docs/limits.md). Each lies above what users really bring."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

MIB = 1024 * 1024
DATASET_BYTES = 100 * MIB
DATASET_ROWS = 200_000
SHEET_CELLS = 10_000_000  # empty ones included
TABLE_SECONDS = 300.0  # to read a Unity Catalog table
YAML_BYTES = 5 * MIB
YAML_VALUES = 1_000_000  # after aliases are expanded
REPEATS = 1000
TRIALS = 10_000  # of one case, extra ones included
NESTING = 64
REPLY_BYTES = 32 * MIB  # after decompression
RENDERED_CHARACTERS = 10_000_000
EXPRESSION_SECONDS = 2.0  # of processor time, for one regex, template, JSONPath or JSON Schema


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
