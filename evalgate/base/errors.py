"""The errors that a user can meet. Each message says where, what was found and what to do."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Literal, Self

from evalgate.base.frozen import frozen
from evalgate.base.records import Fault, FaultCategory
from evalgate.base.retries import Retryable
from evalgate.base.text import listed, with_full_stop


@frozen
class Problem:
    """What is wrong, as "where: cause. Detail. Advice". The parts have no full stop of their own."""

    cause: str
    advice: str | None = None
    where: str | Path | None = None  # a file, with its line or row if that is known
    detail: str | None = None  # what the other side said

    @property
    def headline(self) -> str:
        if self.where is None:
            return self.cause
        return f"{self.where}: {self.cause}"

    def __str__(self) -> str:
        text = self.headline
        for part in (self.detail, self.advice):
            if part:
                text = f"{with_full_stop(text)} {part}"
        return text


class RunError(Exception):
    """Ends a run, with one or more problems and no traceback."""

    verdict: ClassVar[Literal["invalid", "inconclusive"]]

    def __init__(
        self, cause: str, advice: str | None = None, *, where: str | Path | None = None, detail: str | None = None
    ) -> None:
        self.problems: tuple[Problem, ...] = (Problem(cause, advice, where, detail),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """For problems that were gathered, of which there is at least one."""
        error = cls("")
        error.problems = tuple(problems)
        return error

    @property
    def messages(self) -> list[str]:
        return [str(problem) for problem in self.problems]

    def __str__(self) -> str:
        return "\n".join(self.messages)


class UsageError(RunError):
    """Bad usage, config or data: exit 2."""

    verdict = "invalid"

    @property
    def messages(self) -> list[str]:
        """Each stands alone, whereas an inconclusive run's is one of its reasons."""
        return [with_full_stop(str(problem)) for problem in self.problems]


class Inconclusive(RunError):
    """Something outside the suite keeps the run from deciding: exit 3."""

    verdict = "inconclusive"


class CannotWrite(Inconclusive):
    """The output folder takes no more. What it holds must stay where `--resume` will look."""


class Interrupted(Inconclusive):
    """The run ended before its plan did. Its advice is to resume."""


class RunCancelled(Interrupted):
    """By a signal, so only seconds are left."""


class OverBudget(Interrupted):
    """No further call starts. Those in flight are paid for, so they finish and are stored."""


class AttemptFailed(Retryable):
    """Ends one attempt as an infrastructure failure. Text from the other side belongs in `detail`."""

    def __init__(
        self,
        category: FaultCategory,
        message: str,
        detail: str | None = None,
        *,
        retryable: bool = False,
        source: Literal["agent", "judge", "eval"] = "agent",
        traceback: str | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.fault = Fault(
            source=source, category=category, retryable=retryable, message=message, detail=detail, traceback=traceback
        )


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(typed.lower(), names, n=1)
    if nearest:
        return f"Did you mean `{nearest[0]}`?"
    if names:
        return f"Known: {listed(names[:40])}."
    return "There are none."


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from None


def cannot_write(path: Path, error: OSError) -> CannotWrite:
    remedy = "Make room or choose another `out`"
    if error.errno == errno.EMFILE:
        remedy = "Lower `concurrency` or raise `ulimit -n`"
    advice = f"{remedy}; `--resume` keeps the attempts that were stored"
    return CannotWrite(f"cannot be written: {error.strerror}", advice, where=path)


NEEDS_HOST_ACTION = (
    "The action's container has only Python and pip, and none of the job's packages. "
    "To run on the runner itself, change the step to `uses: org/evalgate/host@v1`"
)
