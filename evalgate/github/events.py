"""Finds a run's subject from whichever event started it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ValidationError

from evalgate.base.console import Console
from evalgate.base.errors import UsageError
from evalgate.base.text import joined
from evalgate.github.failures import GitHubError
from evalgate.github.hosts.deployments import WAS_SKIPPED, preview_of
from evalgate.github.payloads import Deployment, DeploymentStatus, Pull, WorkflowRun
from evalgate.github.repository import Repository
from evalgate.github.subject import Ignored, Preview, Subject
from evalgate.github.workflow import Workflow, branch_of

_COMMAND = re.compile(r"\s*/evalgate(\s|$)")
_QUEUE_BRANCH = re.compile(r"(?:refs/heads/)?gh-readonly-queue/(.+)/pr-([0-9]+)-\w+")
_VERCEL_ACTION = "vercel.deployment."
_VERCEL_STATES = {"success": "success", "ready": "success", "promoted": "success", "error": "error", "failed": "error"}

_T = TypeVar("_T")


class Events:
    def __init__(self, workflow: Workflow, repository: Repository, console: Console) -> None:
        self._workflow = workflow
        self._payload = workflow.payload
        self._repository = repository
        self._console = console
        self._pulls_unknown = False

    def subject(self, pr_number: int | None) -> Subject:
        """Raises Ignored for an event that is not meant for evalgate."""
        try:
            return self._subject(pr_number)
        except (LookupError, TypeError, ValidationError) as error:
            field = str(error)
            if isinstance(error, ValidationError):
                field = ".".join(str(key) for key in error.errors()[0]["loc"])
            raise UsageError(f"the `{self._workflow.event}` event is not as GitHub sends it: see {field}") from None

    def _subject(self, pr_number: int | None) -> Subject:
        event = self._workflow.event
        if event == "issue_comment":
            commented_on = self._commanded_pull()
            pr_number = pr_number or commented_on
        preview = self._reported_preview()
        if self._payload.get("pull_request"):
            pull = Pull.model_validate(self._payload["pull_request"])
            if pr_number in (None, pull.number):
                return Subject.of(pull)

        if pr_number:
            subject = Subject.of(self._pull(pr_number))
        elif preview:
            subject = self._of_commit(preview.commit)
        elif event == "push":
            subject = self._of_push()
        elif event == "merge_group":
            subject = self._of_merge_group()
        elif event == "workflow_run":
            subject = self._of_earlier_run()
        else:
            subject = self._of_ref()

        if preview and preview.commit == subject.commit:
            return replace(subject, preview=preview)
        return subject

    def _pull(self, number: int) -> Pull:
        try:
            return self._repository.pull(number)
        except GitHubError as error:
            if error.status != 404:
                raise
            cause = f"{self._workflow.repository} has no pull request {number}"
            raise UsageError(cause, "Check `pr-number`") from None

    def _commanded_pull(self) -> int:
        """The number of the pull request on which someone with write access commented `/evalgate`."""
        issue = self._payload["issue"]
        comment = self._payload["comment"]
        is_new = self._payload.get("action", "created") == "created"
        if not (is_new and "pull_request" in issue and _COMMAND.match(comment["body"] or "")):
            raise Ignored("this is not a new `/evalgate` comment on a pull request")
        login = comment["user"]["login"]
        if not self._repository.may_write(login):
            raise Ignored(f"`/evalgate` is for people with write access, which {login} does not have")
        return int(issue["number"])

    def _reported_preview(self) -> Preview | None:
        """The deployment that the event itself reports, if it reports one."""
        preview = None
        if self._workflow.event == "deployment_status":
            status = DeploymentStatus.model_validate(self._payload["deployment_status"])
            deployment = Deployment.model_validate(self._payload["deployment"])
            preview = preview_of(deployment, status)
            if re.fullmatch(r"refs/pull/[0-9]+/merge", deployment.ref):  # it stands for the head that it merges
                preview = replace(preview, commit=self._repository.parents(deployment.sha)[-1])
        elif self._workflow.event == "repository_dispatch":
            preview = _dispatched_preview(self._payload.get("action") or "", self._payload.get("client_payload") or {})

        if preview is None:
            return None
        if preview.state == "success" or preview.failed or preview.why_not == WAS_SKIPPED:
            return preview
        raise Ignored(f"the deployment is {preview.state}, so there is nothing to evaluate")

    def _of_push(self) -> Subject:
        if self._payload.get("deleted"):
            raise Ignored("the push deleted its branch")
        branch = self._workflow.branch
        commit = self._workflow.sha
        if branch:  # for an annotated tag, `after` is the tag's own object
            commit = self._payload.get("after") or commit
        return self._of_branch(commit, branch, lambda: self._repository.pulls_holding(commit))

    def _of_merge_group(self) -> Subject:
        group = self._payload["merge_group"]
        base = branch_of(group.get("base_ref", ""))
        number = None
        if queue := _QUEUE_BRANCH.fullmatch(group["head_ref"]):
            base = base or queue[1]
            number = int(queue[2])
        return Subject(group["head_sha"], base or self._default_branch, branch_of(group["head_ref"]), queued=number)

    def _of_ref(self) -> Subject:
        workflow = self._workflow
        branch = workflow.branch
        if workflow.event == "schedule":
            return Subject(workflow.sha, branch or self._default_branch, branch, on_base_branch=True)
        if branch is None:
            return self._of_commit(workflow.sha)
        owner, _, _ = workflow.repository.partition("/")
        return self._of_branch(workflow.sha, branch, lambda: self._repository.open_pulls(f"{owner}:{branch}"))

    def _of_earlier_run(self) -> Subject:
        run = WorkflowRun.model_validate(self._payload["workflow_run"])
        if not (run.from_fork or run.event.startswith("pull_request")):
            return self._of_branch(run.head_sha, run.head_branch, lambda: self._repository.pulls_holding(run.head_sha))

        # For a fork the event lists no pull request, and neither does the look-up by commit.
        if source := self._payload["workflow_run"].get("head_repository"):
            candidates = self._repository.open_pulls(f"{source['owner']['login']}:{run.head_branch}")
            pulls = [pull for pull in _headed_by(run.head_sha, candidates) if pull.head.repo == run.head_repository]
            if pulls:
                return Subject.of(*pulls)
        return Subject(run.head_sha, self._default_branch, run.head_branch, from_fork=run.from_fork)

    def _of_branch(self, commit: str, branch: str | None, candidates: Callable[[], Iterable[Pull]]) -> Subject:
        """For a commit that is known to be this repository's own. `candidates` looks up pull requests."""
        if branch == self._default_branch:
            return Subject(commit, self._default_branch, branch, on_base_branch=True)
        pulls = self._ask_about_pulls(lambda: _without_forks(_headed_by(commit, candidates())))
        if pulls:
            return Subject.of(*pulls)
        if branch and self._ask_about_pulls(lambda: self._repository.is_base_of_a_pull(branch)):
            return Subject(commit, branch, branch, on_base_branch=True)
        return Subject(commit, self._default_branch, branch)

    def _of_commit(self, commit: str) -> Subject:
        """For a commit that a deployment names, which may be anyone's. A fork's branch can be called `main` too."""
        repository = self._repository
        default = self._default_branch
        branch = self._workflow.branch if commit == self._workflow.sha else None
        if branch == default:
            return Subject(commit, default, default, on_base_branch=True)

        holding = _without_forks(self._ask_about_pulls(lambda: repository.pulls_holding(commit)) or [])
        if own_pulls := _headed_by(commit, holding):
            return Subject.of(*own_pulls)
        if repository.is_on(default, commit):
            return Subject(commit, default, default, on_base_branch=True)
        if pulls := self._ask_about_pulls(lambda: _headed_by(commit, repository.open_pulls())):
            return Subject.of(*pulls)
        if branch:
            return self._of_branch(commit, branch, candidates=lambda: [])
        from_fork = not holding and repository.is_off_every_tip(commit)
        return Subject(commit, default, from_fork=from_fork)

    def _ask_about_pulls(self, look_up: Callable[[], _T]) -> _T | None:
        """None once a look-up has failed: the evals can run and gate without knowing the pull request."""
        if self._pulls_unknown:
            return None
        try:
            return look_up()
        except GitHubError as error:
            self._pulls_unknown = True
            self._console.warn(f"the commit's pull request is unknown, so there is no comment: {error}.")
            return None

    @cached_property
    def _default_branch(self) -> str:
        repository = self._payload.get("repository") or {}
        return repository.get("default_branch") or self._repository.default_branch()


def _headed_by(commit: str, pulls: Iterable[Pull]) -> list[Pull]:
    return [pull for pull in pulls if pull.state == "open" and pull.head.sha == commit]


def _without_forks(pulls: Iterable[Pull]) -> list[Pull]:
    return [pull for pull in pulls if not pull.from_fork]


def _dispatched_preview(action: str, payload: Any) -> Preview | None:
    """Vercel's payload, or a user's own with `sha`, `url` and `environment`. A URL without a commit proves nothing."""
    commit = _text_at(payload, "git", "sha") or _text_at(payload, "sha")
    if not commit:
        return None
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise UsageError(f"the dispatch's `client_payload` names the commit `{commit}`", "Send its whole SHA")

    environment = joined(" – ", _text_at(payload, "environment"), _text_at(payload, "project", "name"))
    state = "success"
    why_not = None
    if action.startswith(_VERCEL_ACTION):
        stage = action.removeprefix(_VERCEL_ACTION)
        state = _VERCEL_STATES.get(stage, stage)
        if stage in ("skipped", "ignored"):  # the status that a pull request requires would otherwise never come
            why_not = WAS_SKIPPED
    return Preview(environment, commit, state, _text_at(payload, "url"), why_not=why_not)


def _text_at(value: Any, *keys: str) -> str | None:
    """The text at a path of keys. None if it is missing, empty or no text."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    if isinstance(value, str) and value:
        return value
    return None
