"""The driver of an eval in Python. Whatever goes wrong in its function costs one case, named by file and line."""

import asyncio
import inspect
import os
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from evalgate.base.errors import RunError, TryFailed
from evalgate.python.conversation import Conversation, Skipped
from evalgate.python.declaration import Script
from evalgate.python.handle import Handle
from evalgate.suite.types import Case, Grade
from evalgate.targets.recording import RecordingSession


class Overdue(asyncio.CancelledError):
    """Raised inside an eval that still blocks the event loop when the run must end."""


@dataclass(frozen=True)
class ScriptDriver:
    script: Script
    file: Path
    line: int
    filename: str  # as its code knows it
    working_directory: Path | None = None  # if its file changed that as it loaded

    async def __call__(self, case: Case, session: RecordingSession, grade: Grade) -> None:
        """Raises TryFailed unless the eval ran to its end, or skipped itself."""
        outcome = session.outcome
        conversation = Conversation(session, grade, self.filename, self.line)
        try:
            if self.working_directory:
                os.chdir(self.working_directory)
            await self.script(conversation)
        except Skipped as skip:
            outcome.skip_reason = str(skip)
        except (TryFailed, RunError, GeneratorExit, Overdue):
            raise
        except BaseException as error:  # pytest's outcomes and `sys.exit` are no Exceptions
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            raise failure_in(self.file, self.filename, error, "raised", self.line) from None
        finally:
            outcome.reads_tools |= conversation._reads_tools
            forgotten = dict(conversation._unfinished)
            for call in forgotten:
                if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
                    call.close()
        mistakes = [f"{line}: this call was not awaited. Add `await`" for line in forgotten.values()]
        mistakes += filter(None, map(Handle._flaw, conversation._handles))
        if not outcome.checks and outcome.skip_reason is None:
            mistakes.append(f"{self.line}: the eval made no check, so it could not fail")
        if mistakes:
            raise TryFailed("eval_error", f"{self.file}:{mistakes[0]}", source="eval")


def failure_in(file: Path, filename: str, error: BaseException, verb: str, line: int = 1) -> TryFailed:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame.lineno for frame in frames if frame.filename == filename]
    at = own[-1] if own else getattr(error, "lineno", None) or line
    advice = "; use `t.check` for what the agent must do" if isinstance(error, AssertionError) else ""
    message = f"{file}:{at}: the eval {verb} {type(error).__name__}{advice}"
    return TryFailed("eval_error", message, str(error) or None, source="eval")


@contextmanager
def interrupting_blocked(overdue: Callable[[], bool]) -> Iterator[None]:
    """An eval that blocks holds up the event loop, and with it the deadline and every cancellation."""
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    was_overdue = False

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal was_overdue
        running = (each.f_code for each, _ in traceback.walk_stack(frame))
        if was_overdue and ScriptDriver.__call__.__code__ in running:
            raise Overdue
        if not was_overdue and (was_overdue := overdue()):
            signal.setitimer(signal.ITIMER_REAL, 0.5, 0.05)

    earlier = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
