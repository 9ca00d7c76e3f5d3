"""GitHub's own deployments: a workflow's, and those of any host that makes them."""

import re
from collections.abc import Iterable
from dataclasses import replace

from evalgate.github.hosts import render
from evalgate.github.hosts.marks import Marks
from evalgate.github.hosts.names import may_mean
from evalgate.github.payloads import Deployment, DeploymentStatus
from evalgate.github.subject import Preview

_WITHOUT_DEPLOYMENTS = re.compile(r"netlify/.+/deploy-preview|cloudflare pages( [-–] .+)?|railway( [-–] .+)?", re.I)
_JOB_LOG = re.compile(r"/actions/runs/([0-9]+)(/|$)")
SKIPPED = re.compile(r"skipped|ignored build|not affected", re.IGNORECASE)
WAS_SKIPPED = (
    "was skipped by its host, so this commit has no preview. Have the host build every commit of a pull request, or "
    "deploy this one again"
)


def previews(marks: Marks) -> list[Preview]:
    """The newest in each environment. One that is not wanted has only its name, which costs no request."""
    needed = not _WITHOUT_DEPLOYMENTS.fullmatch(marks.wanted or "")
    listed = marks.deployments(needed=needed, sha=marks.commit)
    found = _newest(marks, (each for each in listed if each.sha == marks.commit))
    if not needed or any(
        not each.tentative and may_mean(marks.wanted, each.environment, *each.other_names) for each in found
    ):
        return found
    return [*found, *_newest(marks, _of_merge_commit(marks))]


def preview_of(deployment: Deployment, status: DeploymentStatus) -> Preview:
    name, *others = *render.names(deployment), deployment.environment
    preview = replace(Preview.of(deployment, status), environment=name, other_names=tuple(others))
    if status.state == "inactive" and SKIPPED.search(status.description or ""):
        return replace(preview, tentative=True, why_not=WAS_SKIPPED)
    if status.state == "inactive":
        advice = "Deploy this one again, and give each pull request an environment of its own"
        return replace(preview, tentative=True, why_not=f"is inactive, so its URL may serve another commit. {advice}")
    mere_job = not preview.url and _is_a_job(deployment, status)
    return replace(preview, mere_job=mere_job, tentative=mere_job or (status.state == "success" and not preview.url))


def _newest(marks: Marks, deployments: Iterable[Deployment]) -> list[Preview]:
    newest: dict[str, Preview] = {}
    own = set()  # the environments of this very run's jobs, which would wait for their own end
    for deployment in deployments:
        name = deployment.environment
        if name in newest:
            continue
        if not may_mean(marks.wanted, name, *render.names(deployment)):
            newest[name] = replace(
                preview_of(deployment, DeploymentStatus(state="queued")), tentative=True, mere_job=False
            )
            continue
        status = marks.repository.newest_status(deployment)
        preview = replace(preview_of(deployment, status), commit=marks.commit)
        if not preview.mere_job:
            newest[name] = preview
        elif preview.under_way and f"/actions/runs/{marks.workflow.run_id}/" in f"{preview.log_url}/":
            own.add(name)
        elif name not in own:  # any job with `environment:` is a deployment, whether or not it deploys
            named = replace(preview, mere_job=False, tentative=preview.state == "success")
            newest[name] = named if marks.wanted else preview
    return list(newest.values())


def _is_a_job(deployment: Deployment, status: DeploymentStatus) -> bool:
    app, log_url = deployment.performed_via_github_app, status.log_url or status.target_url
    return bool(_JOB_LOG.search(log_url) if log_url else app and app.slug == "github-actions")


def _of_merge_commit(marks: Marks) -> list[Deployment]:
    """Some deploy actions name GitHub's merge of the pull request. It counts only if it merges this very commit."""
    subject, workflow = marks.subject, marks.workflow
    if not subject.pulls:
        return []
    if workflow.ref == f"refs/pull/{subject.number}/merge" and workflow.payload.get("pull_request"):
        listed = marks.deployments(needed=True, sha=workflow.sha) if workflow.sha != marks.commit else []
        return [each for each in listed if each.sha == workflow.sha]
    listed = marks.deployments(needed=True, ref=f"refs/pull/{subject.number}/merge")
    newest = {each.environment: each for each in reversed(listed) if each.sha != marks.commit}.values()
    wanted = (each for each in newest if may_mean(marks.wanted, each.environment))
    return [each for each in wanted if marks.repository.parents(each.sha)[1:] == [marks.commit]]
