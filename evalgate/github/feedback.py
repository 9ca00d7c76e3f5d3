"""What a run says on GitHub: its status and its comment. No failure here changes the verdict."""

from collections.abc import Iterator
from contextlib import contextmanager

from evalgate.base.console import Console
from evalgate.base.records import Verdict
from evalgate.github.api import Api
from evalgate.github.comment import StickyComment
from evalgate.github.failures import GitHubError
from evalgate.github.status import STATES, CommitStatus
from evalgate.github.subject import Subject
from evalgate.github.workflow import RunMarker

_STATUS = "set the status"
_COMMENT = "write the comment"


class Feedback:
    def __init__(
        self, api: Api, console: Console, subject: Subject, marker: RunMarker, *, may_pass: bool = True
    ) -> None:
        self._api = api
        self._console = console
        self._subject = subject
        self._marker = marker
        self._may_pass = may_pass
        self._pending: CommitStatus | None = None
        self._final_status = ("error", "The run ended without a verdict", "")  # state, description and URL
        self._failures: dict[str, GitHubError] = {}
        self.announced = False

    def announce(self, title: str, run_url: str) -> None:
        self.announced = True
        status = self._status(title)
        state, description, _ = self._final_status
        self._final_status = (state, description, run_url)
        if not status.is_superseded():
            self._pending = status  # first, since a call that fails or is cut short may still take effect
            with self._noting_failure(_STATUS):
                status.set("pending", "The evals are running", run_url)

    def settle(self, title: str, verdict: Verdict, reason: str, url: str) -> None:
        if verdict == "passed" and not self._may_pass:
            return
        status = self._status(title)
        self._final_status = (STATES[verdict], reason, url)
        if status.is_superseded():
            self._console.say("A newer run has set the status, so it stays as it is.")
            self._pending = None
        else:
            self._pending = status
            self.leave_nothing_pending()

    def leave_nothing_pending(self) -> None:
        failure = self._failures.get(_STATUS)
        if self._pending is None or (failure and failure.missing_permission):
            return
        with self._noting_failure(_STATUS):
            self._pending.set(*self._final_status)
            self._pending = None

    def comment(self, title: str, text: str) -> None:
        for pull in self._subject.pulls:
            comment = StickyComment(self._api, pull.number, self._subject.commit, title, self._marker)
            with self._noting_failure(_COMMENT):
                if not comment.write(text):
                    self._console.say(f"Pull request {pull.number} has a newer commit or run, whose comment stays.")

    def warn_of_failures(self) -> None:
        """A read-only token gets one warning, however many calls it cost."""
        missing = {}  # permissions, by the action that needed them
        for action, error in self._failures.items():
            if error.missing_permission:
                missing[action] = error.missing_permission
            else:
                self._console.warn(f"could not {action}: {error}. The step summary has the results.")
        if not missing:
            return

        actions = " or ".join(missing)
        permissions = " and ".join(f"`{permission}`" for permission in missing.values())
        advice = "Grant that under the job's `permissions:`"
        if self._subject.from_fork:
            advice = "A fork's run has a read-only token: add a `workflow_run` job with `command: publish`"
        cause = f"could not {actions}: the token lacks {permissions}"
        self._console.warn(f"{cause}. {advice}. The step summary has the results.")

    def _status(self, title: str) -> CommitStatus:
        return CommitStatus(self._api, self._subject.commit, self._console.redactor.text(title), self._marker)

    @contextmanager
    def _noting_failure(self, action: str) -> Iterator[None]:
        try:
            yield
        except GitHubError as error:
            self._failures[action] = error
        else:
            if action == _STATUS:  # only its last state counts
                self._failures.pop(action, None)
