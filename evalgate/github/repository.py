"""The questions that evalgate asks about the repository."""

from collections.abc import Iterator, Sequence
from itertools import islice
from urllib.parse import quote

from evalgate.base.frozen import frozen
from evalgate.github.api import Api
from evalgate.github.failures import GitHubError
from evalgate.github.payloads import (
    ChangedFile,
    CheckRun,
    Commit,
    CommitId,
    Comparison,
    Deployment,
    DeploymentStatus,
    Difference,
    Pull,
    Status,
)

_CONTENTS = "contents: read"
_DEPLOYMENTS = "deployments: read"
_PULLS = "pull-requests: read"
_NO_SUCH_COMMIT = (404, 422)
_MOST_FILES_OF_PULL = 3000
_MOST_FILES_COMPARED = 300


@frozen
class ChangedFiles:
    names: tuple[str, ...] = ()  # a renamed file has both of its names
    added: tuple[str, ...] = ()
    complete: bool = False

    @property
    def all_names(self) -> tuple[str, ...] | None:
        """None if some may be missing."""
        return self.names if self.complete else None


class Repository:
    def __init__(self, api: Api) -> None:
        self._api = api

    @property
    def requests_counted(self) -> int:
        return self._api.requests_counted

    def default_branch(self) -> str:
        return self._api.field("", "default_branch", _CONTENTS)

    def may_write(self, login: str) -> bool:
        # `maintain` is reported as `write`, and `triage` as `read`.
        permission = self._api.field(f"collaborators/{quote(login)}/permission", "permission", _CONTENTS)
        return permission in ("admin", "write")

    def pull(self, number: int) -> Pull:
        return self._api.one(Pull, f"pulls/{number}", _PULLS)

    def files_of_pull(self, number: int, commit: str) -> ChangedFiles:
        """GitHub lists those of the pull request as it is now, which may no longer end at `commit`."""
        files = list(self._api.paged(ChangedFile, f"pulls/{number}/files", _PULLS))
        pull = self.pull(number)
        is_whole = pull.changed_files <= len(files) < _MOST_FILES_OF_PULL
        return _changed(files, complete=is_whole and pull.head.sha == commit)

    def files_since(self, branch: str, commit: str) -> ChangedFiles:
        """What a commit changes since it left the branch."""
        files = self._api.one(Difference, f"compare/{quote(branch)}...{quote(commit)}", _CONTENTS, per_page=1).files
        if files is None:
            return ChangedFiles()
        return _changed(files, complete=len(files) < _MOST_FILES_COMPARED)

    def pulls_holding(self, commit: str) -> list[Pull]:
        """The pull requests that contain a commit: merged ones too, but none from a fork."""
        return list(self._api.paged(Pull, f"commits/{quote(commit)}/pulls", _PULLS))

    def open_pulls(self, head: str | None = None) -> Iterator[Pull]:
        """`head` is owner:branch."""
        if head:
            return self._api.paged(Pull, "pulls", _PULLS, state="open", head=head)
        return self._api.paged(Pull, "pulls", _PULLS, state="open")

    def is_base_of_a_pull(self, branch: str) -> bool:
        """Whether any pull request was ever aimed at this branch."""
        pulls = self._api.paged(Pull, "pulls", _PULLS, state="all", base=branch)
        first = next(pulls, None)
        return first is not None and first.base.ref == branch

    def commit_named(self, ref: str) -> str | None:
        try:
            return self._api.one(CommitId, f"commits/{quote(ref, safe='')}", _CONTENTS, per_page=1).sha
        except GitHubError as error:
            if error.status in _NO_SUCH_COMMIT:
                return None
            raise

    def parents(self, commit: str) -> list[str]:
        details = self._api.one(Commit, f"commits/{commit}", _CONTENTS, per_page=1)
        return [parent.sha for parent in details.parents]

    def is_merge_of(self, merge: str, commit: str) -> bool:
        """Whether `merge` brings this commit, and no other, into a branch."""
        return self.parents(merge)[1:] == [commit]

    def history(self, commit: str, most: int) -> list[str]:
        """The commit and its ancestors, the newest first."""
        ancestors = self._api.paged(CommitId, "commits", _CONTENTS, sha=commit)
        return [ancestor.sha for ancestor in islice(ancestors, most)]

    def merge_base(self, branch: str, commit: str) -> Commit | None:
        try:
            path = f"compare/{quote(branch)}...{quote(commit)}"
            return self._api.one(Comparison, path, _CONTENTS, per_page=1).merge_base_commit
        except GitHubError as error:
            if error.status in _NO_SUCH_COMMIT:  # or no history in common
                return None
            raise

    def is_on(self, branch: str, commit: str) -> bool:
        common = self.merge_base(branch, commit)
        return common is not None and common.sha == commit

    def is_a_tip(self, commit: str) -> bool:
        branches = self._api.get(f"commits/{quote(commit)}/branches-where-head", _CONTENTS)
        return isinstance(branches, list) and bool(branches)

    def is_off_every_tip(self, commit: str) -> bool:
        """Whether GitHub knows this commit, though no branch here ends at it."""
        try:
            return not self.is_a_tip(commit)
        except GitHubError as error:
            if error.status in _NO_SUCH_COMMIT:
                return False
            raise

    def statuses(self, commit: str) -> list[Status]:
        """The newest status of each context."""
        return list(self._api.paged(Status, f"commits/{quote(commit)}/status", "statuses: read", "statuses"))

    def check_runs(self, commit: str, app_id: int) -> list[CheckRun]:
        """Only one app's check runs, since the repository's own jobs would change the reply at every poll."""
        path = f"commits/{quote(commit)}/check-runs"
        return list(self._api.paged(CheckRun, path, "checks: read", "check_runs", app_id=app_id))

    def deployments(self, most: int, **query: str) -> list[Deployment]:
        """The newest first."""
        deployments = islice(self._api.paged(Deployment, "deployments", _DEPLOYMENTS, None, **query), most)
        return sorted(deployments, key=lambda deployment: deployment.id, reverse=True)

    def newest_status(self, deployment: Deployment) -> DeploymentStatus:
        statuses = self._api.paged(DeploymentStatus, f"deployments/{deployment.id}/statuses", _DEPLOYMENTS)
        return max(statuses, key=lambda status: status.id, default=DeploymentStatus(state="queued"))


def _changed(files: Sequence[ChangedFile], *, complete: bool) -> ChangedFiles:
    names = []
    for file in files:
        if file.previous_filename:
            names.append(file.previous_filename)
        names.append(file.filename)
    added = tuple(file.filename for file in files if file.status == "added")
    return ChangedFiles(tuple(names), added, complete)
