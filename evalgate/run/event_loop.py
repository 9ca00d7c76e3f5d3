"""Runs a run's work until it is done, its deadline passes or it is cancelled."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

from evalgate.base.errors import AttemptFailed, Interrupted, RunCancelled, RunError
from evalgate.base.threads import AbandonedAtExit
from evalgate.producers.producer import RunContext

Work = Callable[[], Coroutine[Any, Any, None]]


def run_until_stopped(work: Work, run: RunContext) -> RunError | None:
    """Why the work ended early, if it did."""
    with chdir(Path.cwd()):  # an eval may leave it
        return asyncio.run(_until_stopped(work, run))


async def _until_stopped(work: Work, run: RunContext) -> RunError | None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(AbandonedAtExit())
    loop.set_exception_handler(partial(_warn_of_stray_error, run))
    task = asyncio.create_task(work())
    cancellation = run.machine.cancellation
    with cancellation.calling(partial(loop.call_soon_threadsafe, task.cancel)):
        await asyncio.wait([task], timeout=run.runtime.seconds_left)
        task.cancel()
        try:
            await task
        except RunError as error:
            return error
        except asyncio.CancelledError:
            advice = "`--resume` runs the rest"
            if cancellation.cause:
                return RunCancelled(f"the run was cancelled ({cancellation.cause})", advice)
            return Interrupted(f"the run reached its deadline of {run.suite.config.deadline:g} s", advice)
    return None


def _warn_of_stray_error(run: RunContext, _: object, context: dict[str, Any]) -> None:
    """asyncio's own handler would write past the console, and so past redaction."""
    error = context.get("exception")
    if error is None or isinstance(error, AttemptFailed):
        return
    warning = f"a task that nothing waited for raised {type(error).__name__}"
    if not run.runtime.private:
        warning += f": {error}"
    run.machine.console.warn(warning)
