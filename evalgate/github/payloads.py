"""The parts of GitHub's events and replies that evalgate reads. None of them is an API URL, so none is followed."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

_LONG_AGO = datetime.fromtimestamp(0, UTC)
Moment = Annotated[AwareDatetime, BeforeValidator(lambda value: value or _LONG_AGO)]


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class User(Payload):
    login: str
    type: str = "User"


class RepositoryId(Payload):
    id: int


class Tip(Payload):
    sha: str
    ref: str = ""
    repo: RepositoryId | None = None  # None once a fork is deleted


class Pull(Payload):
    number: int
    state: str = "open"
    head: Tip
    base: Tip
    merge_commit_sha: str | None = None
    changed_files: int = 0  # not in lists of pull requests

    @property
    def from_fork(self) -> bool:
        return self.head.repo != self.base.repo


class ChangedFile(Payload):
    filename: str
    status: str = ""
    previous_filename: str | None = None


class Comment(Payload):
    id: int
    body: str | None = None
    user: User | None = None


class Status(Payload):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
    created_at: Moment = _LONG_AGO


class App(Payload):
    slug: str = ""


class CheckOutput(Payload):
    summary: str | None = None


class CheckRun(Payload):
    id: int
    name: str
    conclusion: str | None = None  # None while it lasts
    details_url: str | None = None
    output: CheckOutput = Field(default_factory=CheckOutput)
    app: App | None = None


class Deployment(Payload):
    id: int
    sha: str
    ref: str = ""
    environment: str = ""
    performed_via_github_app: App | None = None


class DeploymentStatus(Payload):
    id: int = 0
    state: str
    description: str | None = None
    environment_url: str | None = None
    log_url: str | None = None
    target_url: str | None = None


class CommitId(Payload):
    sha: str


class Signature(Payload):
    date: Moment = _LONG_AGO


class CommitDetail(Payload):
    committer: Signature | None = None


class Commit(CommitId):
    parents: tuple[CommitId, ...] = ()
    commit: CommitDetail = Field(default_factory=CommitDetail)

    @property
    def date(self) -> datetime:
        if self.commit.committer is None:
            return _LONG_AGO
        return self.commit.committer.date


class Comparison(Payload):
    merge_base_commit: Commit


class Difference(Payload):
    files: tuple[ChangedFile, ...] | None = None


class ArtifactSource(Payload):
    id: int
    repository_id: int | None = None
    head_repository_id: int | None = None
    head_branch: str | None = None
    head_sha: str = ""


class Artifact(Payload):
    id: int
    name: str
    expired: bool = False
    created_at: Moment = _LONG_AGO
    workflow_run: ArtifactSource | None = None


class WorkflowRun(Payload):
    id: int
    event: str
    head_sha: str
    head_branch: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    run_started_at: Moment = _LONG_AGO
    actor: User | None = None
    repository: RepositoryId | None = None
    head_repository: RepositoryId | None = None

    @property
    def from_fork(self) -> bool:
        return self.head_repository != self.repository
