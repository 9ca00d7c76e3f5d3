"""What a run is about: which commit, and which pull request."""

from typing import Self

from evalgate.base.errors import Problem
from evalgate.base.frozen import frozen
from evalgate.github.payloads import Deployment, DeploymentStatus, Pull


class Ignored(Exception):
    """The event asks nothing of this step. It exits 0 with no verdict, and posts nothing."""


@frozen
class Preview:
    """A deployment as it stands, whichever way its host reports it."""

    environment: str
    commit: str
    state: str
    url: str | None
    log_url: str | None = None
    other_names: tuple[str, ...] = ()  # by which `environment` finds it too
    host: str = ""  # previews of one host are each other's rivals, even those that will never be live
    tentative: bool = False  # it may be of no concern, so it gives way to one that is not
    mere_job: bool = False  # a job with `environment:` that has given no URL, and may deploy nothing
    why_not: Problem | None = None  # why it will never be live; the cause continues `description`

    @classmethod
    def of(cls, deployment: Deployment, status: DeploymentStatus) -> Self:
        log_url = status.log_url or status.target_url
        return cls(deployment.environment, deployment.sha, status.state, status.environment_url or None, log_url)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.environment, *self.other_names)

    @property
    def live(self) -> bool:
        return self.state == "success" and self.url is not None

    @property
    def description(self) -> str:
        text = f"the deployment of commit {self.commit[:7]}"
        if self.environment:
            text += f" to `{self.environment}`"
        return text

    @property
    def failed(self) -> bool:
        return self.state in ("failure", "error")

    @property
    def under_way(self) -> bool:
        return not self.failed and self.state not in ("success", "inactive")


@frozen
class Subject:
    commit: str  # the one under test, which gets the status
    base_branch: str  # what it is compared with
    branch: str | None = None
    pulls: tuple[Pull, ...] = ()  # the pull requests whose head it is; each gets the comment
    queued: int | None = None  # the pull request that a merge queue's commit stands for
    on_base_branch: bool = False  # a commit of a base branch, not evaluated for any pull request
    from_fork: bool = False
    preview: Preview | None = None  # the deployment that the event itself reports

    @classmethod
    def of(cls, *pulls: Pull) -> Self:
        first = pulls[0]
        return cls(first.head.sha, first.base.ref, first.head.ref, pulls, from_fork=first.from_fork)

    @property
    def number(self) -> int | None:
        if self.pulls:
            return self.pulls[0].number
        return self.queued
