"""Runs one command, and sees to it that whatever happens is told and no status stays pending."""

import io
import os
import signal
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path

from evalgate.action.evaluate import evaluate
from evalgate.action.files import hand_over
from evalgate.action.forks import publish_for_fork
from evalgate.action.log import ActionConsole
from evalgate.action.publication import Publication
from evalgate.action.shards import merge_shards
from evalgate.action.step import Step
from evalgate.base.cancellation import Cancellation, Cancelled
from evalgate.base.errors import Inconclusive, RunError
from evalgate.base.files import FolderInUse, claimed
from evalgate.base.records import EXIT_CODES
from evalgate.base.redaction import Redactor
from evalgate.base.signals import CANCELLING, at_most, cancelled_by_signals
from evalgate.github.subject import Ignored
from evalgate.store.folder import Store

_COMMANDS = {"run": evaluate, "merge": merge_shards, "publish": publish_for_fork}


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    environ = dict(os.environ)
    console = ActionConsole(sys.stdout, Redactor(), on_runner="GITHUB_ACTIONS" in environ)
    with cancelled_by_signals() as cancellation, tempfile.TemporaryDirectory(prefix="evalgate-") as scratch:
        try:
            step = Step(environ, console, Path(scratch), cancellation)
        except RunError as error:
            console.error(str(error))
            return EXIT_CODES[error.verdict]
        try:
            return _Action(step).run(cancellation)
        except Exception as error:
            console.error(str(_as_run_error(error, step)))
            return EXIT_CODES["inconclusive"]
        finally:
            _close(step)


class _Action:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._publication: Publication | None = None
        self._claim = ExitStack()

    def run(self, cancellation: Cancellation) -> int:
        try:
            with cancellation.calling(cancellation.interrupt), self._claim:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, CANCELLING)  # entrypoint.py held them back
                return self._run()
        except Cancelled as cause:
            cancelled = Inconclusive(f"the run was cancelled ({cause})")
            publication = self._publication or Publication(self._step, self._step.stopped(cancelled))
            publication.complete_in_haste()
            return publication.exit_code

    def _run(self) -> int:
        step = self._step
        try:
            self._claim.enter_context(claimed(step.settings.options.out_path))
            command = _COMMANDS[step.inputs.command]
            return self._publish(command(step))
        except Ignored as reason:
            step.console.annotate("notice", f"Nothing to do: {reason}.")
            return 0
        except Exception as error:
            # Records that could not be published, and another run's, stay as they are.
            in_out = self._publication is None and not isinstance(error, FolderInUse)
            return self._publish(step.stopped(_as_run_error(error, step), in_out=in_out))

    def _publish(self, store: Store) -> int:
        self._publication = Publication(self._step, store)
        stop = store.manifest.execution.stop
        if stop and stop.cancelled and self._step.inputs.command == "run":
            raise Cancelled  # the engine heard it first
        self._publication.complete()
        return self._publication.exit_code


def _as_run_error(error: Exception, step: Step) -> RunError:
    if isinstance(error, RunError):
        return error
    if step.private:  # an error's own text may quote a conversation
        step.console.say("".join(traceback.format_tb(error.__traceback__)))
    else:
        step.console.say("".join(traceback.format_exception(error)))
    return Inconclusive(f"evalgate itself failed ({type(error).__name__})", "Please report it, with the step's log")


def _close(step: Step) -> None:
    if step.feedback:
        with at_most(1):
            step.feedback.leave_nothing_pending()
        step.feedback.warn_of_failures()
    hand_over(step.settings.options.out_path, step.workflow.workspace)
