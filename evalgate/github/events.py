"""Finds a run's subject from whichever event started it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ValidationError

from evalgate.base.console import Console
from evalgate.base.errors import UsageError
from evalgate.github.failures import GitHubError
from evalgate.github.hosts.deployments import WAS_SKIPPED, preview_of
from evalgate.github.payloads import Deployment, DeploymentStatus, Pull, WorkflowRun
from evalgate.github.repository import Repository
from evalgate.github.subject import Ignored, Preview, Subject
from evalgate.github.workflow import Workflow, branch_of

_COMMAND = re.compile(r"\s*/evalgate(\s|$)")
_QUEUE_BRANCH = re.compile(r"(?:refs/heads/)?gh-readonly-queue/(.+)/pr-([0-9]+)-\w+")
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
            lacking = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else error
            raise UsageError(f"the `{self._workflow.event}` event is not as GitHub sends it: see {lacking}.") from None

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
        else:
            finders = {"push": self._pushed, "merge_group": self._queued, "workflow_run": self._of_earlier_run}
            subject = finders.get(event, self._of_ref)()
        return replace(subject, preview=preview) if preview and preview.commit == subject.commit else subject

    def _pull(self, number: int) -> Pull:
        try:
            return self._repository.pull(number)
        except GitHubError as error:
            if error.status != 404:
                raise
            raise UsageError(f"{self._workflow.repository} has no pull request {number}. Check `pr-number`.") from None

    def _commanded_pull(self) -> int:
        issue, comment = self._payload["issue"], self._payload["comment"]
        is_new = self._payload.get("action", "created") == "created"
        if not (is_new and "pull_request" in issue and _COMMAND.match(comment["body"] or "")):
            raise Ignored("this is not a new `/evalgate` comment on a pull request")
        if not self._repository.may_write(login := comment["user"]["login"]):
            raise Ignored(f"`/evalgate` is for people with write access, which {login} does not have")
        return int(issue["number"])

    def _reported_preview(self) -> Preview | None:
        preview = None
        if self._workflow.event == "deployment_status":
            status = DeploymentStatus.model_validate(self._payload["deployment_status"])
            deployment = Deployment.model_validate(self._payload["deployment"])
            preview = preview_of(deployment, status)
            if re.fullmatch(r"refs/pull/[0-9]+/merge", deployment.ref):  # it stands for the head that it merges
                preview = replace(preview, commit=self._repository.parents(deployment.sha)[-1])
        elif self._workflow.event == "repository_dispatch":
            preview = _dispatched(self._payload.get("action") or "", self._payload.get("client_payload") or {})
        if preview and preview.state != "success" and not (preview.failed or preview.why_not == WAS_SKIPPED):
            raise Ignored(f"the deployment is {preview.state}, so there is nothing to evaluate")
        return preview

    def _pushed(self) -> Subject:
        if self._payload.get("deleted"):
            raise Ignored("the push deleted its branch")
        # For an annotated tag, `after` is the tag's own object.
        commit = (self._workflow.branch and self._payload.get("after")) or self._workflow.sha
        return self._of_branch(commit, self._workflow.branch, lambda: self._repository.pulls_holding(commit))

    def _queued(self) -> Subject:
        group = self._payload["merge_group"]
        queue = _QUEUE_BRANCH.fullmatch(group["head_ref"])
        base = branch_of(group.get("base_ref", "")) or (queue[1] if queue else self._default_branch)
        return Subject(group["head_sha"], base, branch_of(group["head_ref"]), queued=int(queue[2]) if queue else None)

    def _of_ref(self) -> Subject:
        workflow, branch = self._workflow, self._workflow.branch
        if workflow.event == "schedule":
            return Subject(workflow.sha, branch or self._default_branch, branch, on_base_branch=True)
        if branch is None:
            return self._of_commit(workflow.sha)
        head = f"{workflow.repository.partition('/')[0]}:{branch}"
        return self._of_branch(workflow.sha, branch, lambda: self._repository.open_pulls(head))

    def _of_earlier_run(self) -> Subject:
        run = WorkflowRun.model_validate(self._payload["workflow_run"])
        if not (run.from_fork or run.event.startswith("pull_request")):
            return self._of_branch(run.head_sha, run.head_branch, lambda: self._repository.pulls_holding(run.head_sha))
        # For a fork the event lists no pull request, and neither does the look-up by commit.
        source = self._payload["workflow_run"].get("head_repository")
        candidates = self._repository.open_pulls(f"{source['owner']['login']}:{run.head_branch}") if source else ()
        if pulls := [pull for pull in _headed_by(run.head_sha, candidates) if pull.head.repo == run.head_repository]:
            return Subject.of(*pulls)
        return Subject(run.head_sha, self._default_branch, run.head_branch, from_fork=run.from_fork)

    def _of_branch(self, commit: str, branch: str | None, candidates: Callable[[], Iterable[Pull]]) -> Subject:
        """A commit that is known to be this repository's own."""
        if branch != self._default_branch:
            if pulls := self._or_else(list[Pull](), lambda: _own(_headed_by(commit, candidates()))):
                return Subject.of(*pulls)
            if not (branch and self._or_else(False, lambda: self._repository.is_merged_into(branch))):
                return Subject(commit, self._default_branch, branch)
        return Subject(commit, branch or self._default_branch, branch, on_base_branch=True)

    def _of_commit(self, commit: str) -> Subject:
        """A commit that a deployment names, and that may be anyone's. A fork's branch can be called `main` too."""
        repository, default = self._repository, self._default_branch
        branch = self._workflow.branch if commit == self._workflow.sha else None
        if branch == default:
            return Subject(commit, default, default, on_base_branch=True)
        holding = self._or_else(list[Pull](), lambda: repository.pulls_holding(commit))
        if pulls := _own(_headed_by(commit, holding)):
            return Subject.of(*pulls)
        if repository.is_on(default, commit):
            return Subject(commit, default, default, on_base_branch=True)
        if pulls := self._or_else(list[Pull](), lambda: _headed_by(commit, repository.open_pulls())):
            return Subject.of(*pulls)
        if branch:
            return self._of_branch(commit, branch, list)
        return Subject(commit, default, from_fork=not _own(holding) and repository.is_off_every_tip(commit))

    def _or_else(self, fallback: _T, look_up: Callable[[], _T]) -> _T:
        """The evals can run and gate without knowing the pull request."""
        try:
            return fallback if self._pulls_unknown else look_up()
        except GitHubError as error:
            self._pulls_unknown = True
            self._console.warn(f"the commit's pull request is unknown, so there is no comment: {error}.")
            return fallback

    @cached_property
    def _default_branch(self) -> str:
        return (self._payload.get("repository") or {}).get("default_branch") or self._repository.default_branch()


def _headed_by(commit: str, pulls: Iterable[Pull]) -> list[Pull]:
    return [pull for pull in pulls if pull.state == "open" and pull.head.sha == commit]


def _own(pulls: Iterable[Pull]) -> list[Pull]:
    return [pull for pull in pulls if not pull.from_fork]


def _dispatched(action: str, sent: Any) -> Preview | None:
    """Vercel's payload, or a user's own with `sha`, `url` and `environment`. A URL without a commit proves nothing."""
    commit = _text(sent, "git", "sha") or _text(sent, "sha")
    if not commit:
        return None
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise UsageError(f"the dispatch's `client_payload` names the commit `{commit}`. Send its whole SHA.")
    stage = action.removeprefix("vercel.deployment.")
    environment = " – ".join(filter(None, [_text(sent, "environment"), _text(sent, "project", "name")]))
    state = "success" if stage == action else _VERCEL_STATES.get(stage, stage)
    # The status that a pull request requires would otherwise never come.
    why_not = WAS_SKIPPED if stage in ("skipped", "ignored") else None
    return Preview(environment, commit, state, _text(sent, "url"), why_not=why_not)


def _text(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) and value else None
