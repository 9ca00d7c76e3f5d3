"""Runs an eval in Python. Whatever goes wrong in its function costs one case, named by file and line."""

import asyncio
import inspect
import os
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from evalgate.base.errors import AttemptFailed, RunError
from evalgate.base.frozen import frozen
from evalgate.python.conversation import Conversation, Skipped
from evalgate.python.declaration import EvalFunction
from evalgate.suite.types import Case, Dialogue, GradeCheck


class Overdue(asyncio.CancelledError):
    """Raised inside an eval that still blocks the event loop when the run must end."""


@frozen
class PythonScript:
    """The `Script` of an eval in Python."""

    function: EvalFunction
    file: Path
    line: int
    filename: str  # as its code knows it
    working_directory: Path | None = None  # if its file changed that as it loaded

    async def __call__(self, case: Case, dialogue: Dialogue, grade: GradeCheck) -> None:
        """Raises AttemptFailed unless the eval ran to its end, or skipped itself."""
        outcome = dialogue.outcome
        conversation = Conversation(case, dialogue, grade, self.filename, self.line)
        try:
            if self.working_directory:
                os.chdir(self.working_directory)
            await self.function(conversation)
        except Skipped as skip:
            outcome.skip_reason = str(skip)
        except (AttemptFailed, RunError, GeneratorExit, Overdue):
            raise
        except BaseException as error:  # pytest's outcomes and `sys.exit` are no Exceptions
            if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                raise
            raise failure_in(self.file, self.filename, error, "raised", self.line) from None
        finally:
            outcome.reads_tools |= conversation._reads_tools
            forgotten = dict(conversation._unfinished)
            for call in forgotten:
                if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
                    call.close()
        if conversation._refusal:
            raise failure_in(self.file, self.filename, conversation._refusal, "raised", self.line)
        mistakes = [f"{line}: this call was not awaited. Add `await`" for line in forgotten.values()]
        for handle in conversation._handles:
            if mistake := handle._mistake_in_bounds():
                mistakes.append(mistake)
        if not outcome.checks and outcome.skip_reason is None:
            mistakes.append(f"{self.line}: the eval made no check, so it could not fail")
        if mistakes:
            raise AttemptFailed("eval_error", f"{self.file}:{mistakes[0]}", source="eval")


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def failure_in(file: Path, filename: str, error: BaseException, verb: str, line: int = 1) -> AttemptFailed:
    """The failure for an error in the team's code, at the innermost line of this file. `line` is the last resort."""
    lineno = getattr(error, "lineno", None) or line  # a SyntaxError has a line, but no frame in the file
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == filename:
            lineno = frame.lineno
    message = f"{file}:{lineno}: the eval {verb} {type(error).__name__}"
    if isinstance(error, AssertionError):
        message += "; use `t.check` for what the agent must do"
    return AttemptFailed("eval_error", message, str(error) or None, source="eval")


@contextmanager
def interrupting_blocked(overdue: Callable[[], bool]) -> Iterator[None]:
    """Raises Overdue inside an eval that still blocks once `overdue` is true.

    An eval that blocks holds up the event loop, and with it the deadline and every cancellation.
    """
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    was_overdue = False

    def on_alarm(_: int, frame: FrameType | None) -> None:
        nonlocal was_overdue
        if was_overdue:
            if _is_inside_an_eval(frame):
                raise Overdue
        elif overdue():
            was_overdue = True
            signal.setitimer(signal.ITIMER_REAL, 0.5, 0.05)

    earlier_handler = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier_handler)


def _is_inside_an_eval(frame: FrameType | None) -> bool:
    return any(caller.f_code is PythonScript.__call__.__code__ for caller, _ in traceback.walk_stack(frame))
