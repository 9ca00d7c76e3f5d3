"""The one comment that a suite keeps on a pull request."""

from contextlib import suppress
from functools import cached_property

from evalgate.base.json_values import digest_of
from evalgate.github.api import Api
from evalgate.github.failures import GitHubError, with_retries
from evalgate.github.payloads import Comment
from evalgate.github.repository import Repository
from evalgate.github.workflow import RunMarker

_NEEDS = "pull-requests: write"
_ACTIONS_LOGIN = "github-actions[bot]"


class StickyComment:
    def __init__(self, api: Api, number: int, commit: str, title: str, marker: RunMarker) -> None:
        self._api = api
        self._number = number
        self._commit = commit
        self._marker = marker
        self._key = f"<!-- evalgate {digest_of(title.casefold())[:12]} "
        self._creations = 0

    def write(self, text: str) -> bool:
        """Returns False, and writes nothing, if the pull request has a newer commit or run."""
        head = self._head_commit()
        if head not in (None, self._commit):
            return False
        body = {"body": f"{self._key}commit={self._commit} {self._marker} -->\n{text}"}
        written = with_retries(lambda: self._create_or_edit(body, at_head=head is not None))
        if self._creations > 1:  # one that seemed to fail may have arrived late
            with suppress(GitHubError):
                self._find_and_deduplicate()
        return written

    def _head_commit(self) -> str | None:
        try:
            return Repository(self._api).pull(self._number).head.sha
        except GitHubError:
            return None

    def _create_or_edit(self, body: dict[str, str], *, at_head: bool) -> bool:
        """Lists first on every attempt, since a creation that failed may have taken effect."""
        if comment := self._find_and_deduplicate():
            if self._is_from_newer_run(comment, at_head=at_head):
                return False
            try:
                self._api.send("PATCH", f"issues/comments/{comment.id}", _NEEDS, body)
                return True
            except GitHubError as error:
                if error.status != 404:  # else someone has just deleted it
                    raise
        self._creations += 1
        self._api.send("POST", f"issues/{self._number}/comments", _NEEDS, body)
        return True

    def _is_from_newer_run(self, comment: Comment, *, at_head: bool) -> bool:
        hidden, _, _ = (comment.body or "").partition("-->")
        if at_head and f"commit={self._commit} " not in hidden:  # it is about a commit that was replaced
            return False
        marker = RunMarker.found_in(hidden)
        return marker is not None and marker.is_newer_than(self._marker)

    def _find_and_deduplicate(self) -> Comment | None:
        """Our comment. Where two runs raced to create it, the later one is deleted."""
        try:
            listed = self._api.paged(Comment, f"issues/{self._number}/comments", _NEEDS)
            ours = [comment for comment in listed if self._is_ours(comment)]
        except GitHubError as error:
            error.retryable = False  # it has had its retries
            raise
        if not ours:
            return None
        for duplicate in ours[1:]:
            with suppress(GitHubError):
                self._api.write("DELETE", f"issues/comments/{duplicate.id}", _NEEDS)
        return ours[0]

    def _is_ours(self, comment: Comment) -> bool:
        """A quotation holds the marker too, and anyone can type one."""
        if not (comment.user and comment.body and comment.body.startswith(self._key)):
            return False
        return comment.user.login == _ACTIONS_LOGIN or comment.user.login == self._login

    @cached_property
    def _login(self) -> str | None:
        return self._api.own_login()
