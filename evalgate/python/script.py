"""Runs an eval's function. Whatever goes wrong in it costs one case, named by file and line."""

import inspect
import io
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from evalgate.console import Console
from evalgate.errors import RunError, TryFailed
from evalgate.python.conversation import Conversation, Skipped

if TYPE_CHECKING:
    from evalgate.python.declaration import Script
    from evalgate.run.dialogue import Dialogue


async def run_script(script: "Script", dialogue: "Dialogue") -> None:
    """Raises TryFailed unless the eval ran to its end, or skipped itself."""
    each = dialogue.job.eval
    conversation = Conversation(dialogue, str(each.file.absolute()))
    try:
        await script(conversation)
    except Skipped as skip:
        dialogue.outcome.skip_reason = str(skip)
    except (TryFailed, RunError):
        raise
    except (Exception, SystemExit) as error:
        raise failure_in(each.file, error, "raised", each.line) from None
    finally:
        forgotten = dict(conversation._unfinished)
        for call in forgotten:
            if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
                call.close()
    for line in forgotten.values():
        raise TryFailed("eval_error", f"{each.file}:{line}: this call was not awaited. Add `await`", source="eval")
    if not dialogue.outcome.checks and dialogue.outcome.skip_reason is None:
        raise TryFailed("eval_error", f"{each.where}: the eval made no check, so it could not fail", source="eval")


def failure_in(file: Path, error: BaseException, verb: str, line: int = 1) -> TryFailed:
    own = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file.absolute())
    ]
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
