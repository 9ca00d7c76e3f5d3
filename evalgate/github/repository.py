"""The questions that evalgate asks about the repository."""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote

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
    Pull,
    Status,
)

_CONTENTS, _DEPLOYMENTS, _PULLS = "contents: read", "deployments: read", "pull-requests: read"
_NO_SUCH_COMMIT = (404, 422)


class Repository:
    def __init__(self, api: Api) -> None:
        self._api = api

    @property
    def requests_counted(self) -> int:
        return self._api.counted

    def default_branch(self) -> str:
        return self._api.field("", "default_branch", _CONTENTS)

    def may_write(self, login: str) -> bool:
        # `maintain` is reported as `write`, and `triage` as `read`.
        permission = self._api.field(f"collaborators/{quote(login)}/permission", "permission", _CONTENTS)
        return permission in ("admin", "write")

    def pull(self, number: int) -> Pull:
        return self._api.one(Pull, f"pulls/{number}", _PULLS)

    def changed_files(self, number: int) -> list[str]:
        """A renamed one under both its names. GitHub lists at most 3,000."""
        files = self._api.each(ChangedFile, f"pulls/{number}/files", _PULLS)
        return [name for file in files for name in (file.previous_filename, file.filename) if name]

    def pulls_holding(self, commit: str) -> list[Pull]:
        """Merged ones too, but none from a fork."""
        return list(self._api.each(Pull, f"commits/{quote(commit)}/pulls", _PULLS))

    def open_pulls(self, head: str | None = None) -> Iterator[Pull]:
        """`head` is owner:branch."""
        return self._api.each(Pull, "pulls", _PULLS, None, state="open", **({"head": head} if head else {}))

    def is_merged_into(self, branch: str) -> bool:
        """Whether any pull request was ever aimed at this branch."""
        pulls = self._api.each(Pull, "pulls", _PULLS, state="all", base=branch)
        return any(pull.base.ref == branch for pull in islice(pulls, 1))

    def commit_named(self, ref: str) -> str | None:
        try:
            return self._api.one(CommitId, f"commits/{quote(ref, safe='')}", _CONTENTS, per_page=1).sha
        except GitHubError as error:
            if error.status in _NO_SUCH_COMMIT:
                return None
            raise

    def parents(self, commit: str) -> list[str]:
        return [parent.sha for parent in self._api.one(Commit, f"commits/{commit}", _CONTENTS, per_page=1).parents]

    def history(self, commit: str, most: int) -> list[str]:
        """The commit and its ancestors, the newest first."""
        return [each.sha for each in islice(self._api.each(CommitId, "commits", _CONTENTS, sha=commit), most)]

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
        """The newest of each context."""
        return list(self._api.each(Status, f"commits/{quote(commit)}/status", "statuses: read", "statuses"))

    def check_runs(self, commit: str, app_id: int) -> list[CheckRun]:
        """One app's, since the repository's own jobs would change the reply at every poll."""
        path = f"commits/{quote(commit)}/check-runs"
        return list(self._api.each(CheckRun, path, "checks: read", "check_runs", app_id=app_id))

    def deployments(self, most: int, **query: str) -> list[Deployment]:
        """The newest first."""
        found = islice(self._api.each(Deployment, "deployments", _DEPLOYMENTS, None, **query), most)
        return sorted(found, key=lambda each: each.id, reverse=True)

    def newest_status(self, deployment: Deployment) -> DeploymentStatus:
        statuses = self._api.each(DeploymentStatus, f"deployments/{deployment.id}/statuses", _DEPLOYMENTS)
        return max(statuses, key=lambda each: each.id, default=DeploymentStatus(state="queued"))
