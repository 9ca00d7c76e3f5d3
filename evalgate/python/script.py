"""The driver of an eval in Python. Whatever goes wrong in its function costs one case, named by file and line."""

import inspect
import io
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import RunError, TryFailed
from evalgate.python.conversation import Conversation, Skipped
from evalgate.python.declaration import Script
from evalgate.python.handle import Handle
from evalgate.suite.types import Case, Grade
from evalgate.targets.recording import RecordingSession


@dataclass(frozen=True)
class ScriptDriver:
    script: Script
    file: Path
    line: int

    async def __call__(self, case: Case, session: RecordingSession, grade: Grade) -> None:
        """Raises TryFailed unless the eval ran to its end, or skipped itself."""
        outcome = session.outcome
        conversation = Conversation(session, grade, str(self.file.absolute()), self.line)
        try:
            await self.script(conversation)
        except Skipped as skip:
            outcome.skip_reason = str(skip)
        except (TryFailed, RunError):
            raise
        except (Exception, SystemExit) as error:
            raise failure_in(self.file, error, "raised", self.line) from None
        finally:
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


def failure_in(file: Path, error: BaseException, verb: str, line: int = 1) -> TryFailed:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame.lineno for frame in frames if frame.filename == str(file.absolute())]
    at = own[-1] if own else getattr(error, "lineno", None) or line
    advice = "; use `t.check` for what the agent must do" if isinstance(error, AssertionError) else ""
    message = f"{file}:{at}: the eval {verb} {type(error).__name__}{advice}"
    return TryFailed("eval_error", message, str(error) or None, source="eval")


class _Relay(io.TextIOBase):
    def __init__(self, console: Console | None) -> None:
        self._console = console
        self._partial = ""

    def write(self, text: str) -> int:
        lines, ended, self._partial = (self._partial + text).rpartition("\n")
        if ended and self._console:
            self._console.say(lines)
        return len(text)


@contextmanager
def prints_through(console: Console, *, private: bool) -> Iterator[None]:
    """An eval may print a reply, and that text too must be redacted, inert and, if private, withheld."""
    relay = _Relay(None if private else console)
    with redirect_stdout(relay), redirect_stderr(relay):
        yield
