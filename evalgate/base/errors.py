"""The errors that a user can meet. Each message says where, what was found and what to do."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Literal

from evalgate.base.records import Fault, FaultCategory, Stop


class RunError(Exception):
    """Ends a run, with one or more messages and no traceback."""

    verdict: ClassVar[Literal["invalid", "inconclusive"]]

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems

    @property
    def stop(self) -> Stop:
        return Stop(verdict=self.verdict, message=str(self))


class UsageError(RunError):
    """Bad usage, config or data: exit 2."""

    verdict = "invalid"


class Inconclusive(RunError):
    """Something outside the suite keeps the run from deciding: exit 3."""

    verdict = "inconclusive"


class CannotWrite(Inconclusive):
    """The output folder takes no more. What it holds must stay where `--resume` will look."""


class OverBudget(Inconclusive):
    """No further call starts. Those in flight are paid for, so they finish and are stored."""


class TryFailed(Exception):
    """Ends one try as an infrastructure failure. Text from the other side belongs in `detail`."""

    retry_after_s: float | None = None  # the wait that the other side asked for

    def __init__(
        self,
        category: FaultCategory,
        message: str,
        detail: str | None = None,
        *,
        retryable: bool = False,
        source: Literal["agent", "judge", "eval"] = "agent",
    ) -> None:
        super().__init__(message)
        self.fault = Fault(source=source, category=category, retryable=retryable, message=message, detail=detail)


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(typed.lower(), names, n=1)
    if nearest:
        return f"Did you mean `{nearest[0]}`?"
    return f"Known: {', '.join(f'`{name}`' for name in names[:40])}." if names else "There are none."


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from None


def cannot_write(path: Path, error: OSError) -> CannotWrite:
    advice = "Make room or choose another `out`; `--resume` keeps the tries that were stored"
    return CannotWrite(f"{path}: cannot be written: {error.strerror}. {advice}.")


NEEDS_HOST_ACTION = (
    "The action's container has only Python and pip, and none of the job's packages. "
    "To run on the runner itself, change the step to `uses: org/evalgate/host@v1`"
)
