"""What hosts have left on a commit: deployments, statuses and check runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from evalgate.github.failures import GitHubError
from evalgate.github.payloads import CheckRun, Deployment, Status
from evalgate.github.repository import Repository
from evalgate.github.subject import Subject
from evalgate.github.workflow import Workflow

MOST_DEPLOYMENTS = 30
_T = TypeVar("_T")


@dataclass
class Marks:
    """A read that is only a guess at the host must not break a workflow that lacks its permission."""

    repository: Repository
    workflow: Workflow
    subject: Subject
    wanted: str | None  # the input `environment`
    missing: set[str] = field(default_factory=set)  # the permissions that a guess lacked
    _read: dict[str, list[Status]] = field(default_factory=dict)  # in this poll

    @property
    def commit(self) -> str:
        return self.subject.commit

    def forget(self) -> None:
        self._read.clear()

    def statuses(self, *, needed: bool = False) -> list[Status]:
        if "statuses" not in self._read or (needed and "statuses: read" in self.missing):
            read = self._guess("statuses: read", lambda: self.repository.statuses(self.commit), needed)
            self._read["statuses"] = read
        return self._read["statuses"]

    def check_runs(self, app_id: int) -> list[CheckRun]:
        return self._guess("checks: read", lambda: self.repository.check_runs(self.commit, app_id), needed=False)

    def deployments(self, *, needed: bool, **query: str) -> list[Deployment]:
        return self._guess("deployments: read", lambda: self.repository.deployments(MOST_DEPLOYMENTS, **query), needed)

    def _guess(self, permission: str, read: Callable[[], list[_T]], needed: bool) -> list[_T]:
        try:
            return [] if permission in self.missing and not needed else read()
        except GitHubError as error:
            if needed or (error.transient and permission != "checks: read"):  # unread, a rival would go unseen
                raise
            self.missing.add(permission)
            return []
