"""What hosts report on a commit (deployments, statuses and check runs), and which reports an environment means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from evalgate.github.failures import GitHubError
from evalgate.github.payloads import CheckRun, Deployment, Status
from evalgate.github.repository import Repository
from evalgate.github.subject import Preview, Subject
from evalgate.github.workflow import Workflow

MOST_DEPLOYMENTS = 30
_T = TypeVar("_T")


@dataclass
class HostReports:
    """Reads one commit's reports.

    A read that is not `needed` is only a guess at the host, so it must not break a workflow that lacks its permission.
    """

    repository: Repository
    workflow: Workflow
    subject: Subject
    wanted: str | None  # the input `environment`
    missing_permissions: set[str] = field(default_factory=set)  # those that a guess lacked
    _statuses: list[Status] | None = None  # as read in this poll

    @property
    def commit(self) -> str:
        return self.subject.commit

    def clear_cache(self) -> None:
        self._statuses = None

    def statuses(self, *, needed: bool = False) -> list[Status]:
        if self._statuses is None or (needed and "statuses: read" in self.missing_permissions):
            self._statuses = self._read("statuses: read", lambda: self.repository.statuses(self.commit), needed)
        return self._statuses

    def check_runs(self, app_id: int) -> list[CheckRun]:
        return self._read("checks: read", lambda: self.repository.check_runs(self.commit, app_id), needed=False)

    def deployments(self, *, needed: bool, **query: str) -> list[Deployment]:
        return self._read("deployments: read", lambda: self.repository.deployments(MOST_DEPLOYMENTS, **query), needed)

    def _read(self, permission: str, fetch: Callable[[], list[_T]], needed: bool) -> list[_T]:
        if permission in self.missing_permissions and not needed:
            return []
        try:
            return fetch()
        except GitHubError as error:
            if needed or (error.retryable and permission != "checks: read"):  # unread, a rival would go unseen
                raise
            self.missing_permissions.add(permission)
            return []


def in_environment(previews: Sequence[Preview], wanted: str | None) -> list[Preview]:
    """The previews with this name or, failing that, those that are called `<name> – <project>`."""
    if wanted:
        exact = [preview for preview in previews if _has_name(preview, wanted)]
        if exact:
            return exact
    return [preview for preview in previews if may_mean(wanted, *preview.names)]


def _has_name(preview: Preview, wanted: str) -> bool:
    return any(normalized(name) == normalized(wanted) for name in preview.names)


def may_mean(wanted: str | None, *names: str) -> bool:
    """Whether any of the names is `wanted` or `<wanted> – <project>`. None may mean any."""
    if wanted is None:
        return True
    prefix = f"{normalized(wanted)} - "
    return any(f"{normalized(name)} - ".startswith(prefix) for name in names)


def normalized(environment: str) -> str:
    return environment.casefold().replace("–", "-")  # Vercel's en dash is hard to type
