"""GitHub's own deployments: a workflow's, and those of any host that makes them, such as Render."""

import re
from collections.abc import Iterable
from dataclasses import replace

from evalgate.base.errors import Problem
from evalgate.github.hosts.reports import HostReports, may_mean
from evalgate.github.payloads import Deployment, DeploymentStatus
from evalgate.github.subject import Preview

SKIPPED = re.compile(r"skipped|ignored build|not affected", re.IGNORECASE)
WAS_SKIPPED = Problem(
    "was skipped by its host, so this commit has no preview",
    "Have the host build every commit of a pull request, or deploy this one again",
)
_IS_INACTIVE = Problem(
    "is inactive, so its URL may serve another commit",
    "Deploy this one again, and give each pull request an environment of its own",
)
_WITHOUT_DEPLOYMENTS = re.compile(r"netlify/.+/deploy-preview|cloudflare pages( [-–] .+)?|railway( [-–] .+)?", re.I)
_RENDER_ENVIRONMENT = re.compile(r"\S+ - (.+) PR #[0-9]+")
_JOB_LOG = re.compile(r"/actions/runs/([0-9]+)(/|$)")


def previews(reports: HostReports) -> list[Preview]:
    """The newest deployment in each environment: the commit's own and, unless one of those will do, its merge's."""
    needed = not _WITHOUT_DEPLOYMENTS.fullmatch(reports.wanted or "")
    of_commit = _newest_by_environment(reports, _deployments_of(reports, reports.commit, needed=needed))
    if not needed:
        return of_commit
    if any(not preview.tentative and may_mean(reports.wanted, *preview.names) for preview in of_commit):
        return of_commit
    return of_commit + _newest_by_environment(reports, _deployments_of_merge(reports))


def preview_of(deployment: Deployment, status: DeploymentStatus) -> Preview:
    name, *other_names = _names_of(deployment)
    preview = replace(Preview.of(deployment, status), environment=name, other_names=tuple(other_names))
    if status.state == "inactive":
        if SKIPPED.search(status.description or ""):
            return replace(preview, tentative=True, why_not=WAS_SKIPPED)
        return replace(preview, tentative=True, why_not=_IS_INACTIVE)
    if preview.url:
        return preview
    if _is_a_job(deployment, status):
        return replace(preview, mere_job=True, tentative=True)
    return replace(preview, tentative=status.state == "success")


def _names_of(deployment: Deployment) -> list[str]:
    """Render names an environment after its pull request, so it gets a first name that is the same for them all."""
    if service := _RENDER_ENVIRONMENT.fullmatch(deployment.environment):
        return [f"Render – {service[1]}", deployment.environment]
    return [deployment.environment]


def _is_a_job(deployment: Deployment, status: DeploymentStatus) -> bool:
    if log_url := status.log_url or status.target_url:
        return _JOB_LOG.search(log_url) is not None
    app = deployment.performed_via_github_app
    return app is not None and app.slug == "github-actions"


def _newest_by_environment(reports: HostReports, deployments: Iterable[Deployment]) -> list[Preview]:
    """`deployments` has the newest first. One that is not wanted gets only its name, which costs no request."""
    newest: dict[str, Preview] = {}
    of_this_run = set()  # the environments of this very run's jobs, which would wait for their own end
    for deployment in deployments:
        environment = deployment.environment
        if environment in newest:
            continue
        if not may_mean(reports.wanted, *_names_of(deployment)):
            unread = preview_of(deployment, DeploymentStatus(state="queued"))
            newest[environment] = replace(unread, tentative=True, mere_job=False)
            continue

        status = reports.repository.newest_status(deployment)
        preview = replace(preview_of(deployment, status), commit=reports.commit)
        if not preview.mere_job:
            newest[environment] = preview
        elif preview.under_way and f"/actions/runs/{reports.workflow.run_id}/" in f"{preview.log_url}/":
            of_this_run.add(environment)
        elif environment not in of_this_run:
            # Any job with `environment:` is a deployment, whether or not it deploys. One that the input names does.
            if reports.wanted:
                preview = replace(preview, mere_job=False, tentative=preview.state == "success")
            newest[environment] = preview
    return list(newest.values())


def _deployments_of(reports: HostReports, commit: str, *, needed: bool) -> list[Deployment]:
    return [deployment for deployment in reports.deployments(needed=needed, sha=commit) if deployment.sha == commit]


def _deployments_of_merge(reports: HostReports) -> list[Deployment]:
    """Some deploy actions name GitHub's merge of the pull request. It counts only if it merges this very commit."""
    if not reports.subject.pulls:
        return []
    workflow = reports.workflow
    merge_ref = f"refs/pull/{reports.subject.number}/merge"
    if workflow.ref == merge_ref and workflow.payload.get("pull_request"):
        if workflow.sha == reports.commit:
            return []
        return _deployments_of(reports, workflow.sha, needed=True)

    newest = {}
    for deployment in reversed(reports.deployments(needed=True, ref=merge_ref)):
        if deployment.sha != reports.commit:
            newest[deployment.environment] = deployment
    wanted = [deployment for deployment in newest.values() if may_mean(reports.wanted, deployment.environment)]
    return [deployment for deployment in wanted if reports.repository.is_merge_of(deployment.sha, reports.commit)]
