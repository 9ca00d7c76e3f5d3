"""How the command line or the action tells a run to stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


class Cancelled(KeyboardInterrupt):
    """A KeyboardInterrupt, so that libraries and users' evals let it through."""


class Cancellation:
    def __init__(self) -> None:
        self.cause: str | None = None
        self._listeners: list[Callable[[], object]] = []

    def request(self, cause: str) -> None:
        """Only the first request that is heard counts, so that a second cannot cut the clean-up short."""
        if self._listeners and self.cause is None:
            self.cause = cause
            self._listeners[-1]()

    @contextmanager
    def calling(self, listener: Callable[[], object]) -> Iterator[None]:
        """In here a request calls `listener`, and no listener further out."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.pop()

    def interrupt(self) -> NoReturn:
        """The listener that stops the program wherever it waits."""
        raise Cancelled(self.cause)
