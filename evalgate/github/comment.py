"""The one comment that a suite keeps on a pull request."""

from contextlib import suppress
from functools import cached_property

from evalgate.base.json_values import digest_of
from evalgate.github.api import Api
from evalgate.github.failures import GitHubError, with_retries
from evalgate.github.payloads import Comment
from evalgate.github.repository import Repository
from evalgate.github.run_marker import RunMarker

_NEEDS = "pull-requests: write"
_WORKFLOWS_OWN_LOGIN = "github-actions[bot]"


class StickyComment:
    def __init__(self, api: Api, number: int, commit: str, title: str, marker: RunMarker) -> None:
        self._api = api
        self._number = number
        self._commit = commit
        self._marker = marker
        self._key = f"<!-- evalgate {digest_of(title.casefold())[:12]} "
        self._creations = 0

    def write(self, text: str) -> bool:
        """False if a newer commit or run has the say."""
        head = self._head()
        if head not in (None, self._commit):
            return False
        body = {"body": f"{self._key}commit={self._commit} {self._marker} -->\n{text}"}
        written = with_retries(lambda: self._create_or_edit(body, at_head=head is not None))
        if self._creations > 1:  # one that seemed to fail may have arrived late
            with suppress(GitHubError):
                self._only_one()
        return written

    def _head(self) -> str | None:
        try:
            return Repository(self._api).pull(self._number).head.sha
        except GitHubError:
            return None

    def _create_or_edit(self, body: dict[str, str], *, at_head: bool) -> bool:
        """Lists first on every try, since a creation that failed may have taken effect."""
        if ours := self._only_one():
            hidden = (ours.body or "").partition("-->")[0]
            theirs = RunMarker.found_in(hidden)
            of_replaced_commit = at_head and f"commit={self._commit} " not in hidden
            if theirs and theirs.is_newer_than(self._marker) and not of_replaced_commit:
                return False
            try:
                self._api.send("PATCH", f"issues/comments/{ours.id}", _NEEDS, body)
                return True
            except GitHubError as error:
                if error.status != 404:  # else someone has just deleted it
                    raise
        self._creations += 1
        self._api.send("POST", f"issues/{self._number}/comments", _NEEDS, body)
        return True

    def _only_one(self) -> Comment | None:
        """Our comment. Where two runs raced to create it, the later one goes."""
        try:
            listed = self._api.each(Comment, f"issues/{self._number}/comments", _NEEDS)
            ours = [comment for comment in listed if self._is_ours(comment)]
        except GitHubError as error:
            error.transient = False  # it has had its retries
            raise
        for twin in ours[1:]:
            with suppress(GitHubError):
                self._api.write("DELETE", f"issues/comments/{twin.id}", _NEEDS)
        return ours[0] if ours else None

    def _is_ours(self, comment: Comment) -> bool:
        """A quotation holds the marker too, and anyone can type one."""
        if not (comment.user and comment.body and comment.body.startswith(self._key)):
            return False
        return comment.user.login == _WORKFLOWS_OWN_LOGIN or comment.user.login == self._login

    @cached_property
    def _login(self) -> str | None:
        return self._api.own_login()
