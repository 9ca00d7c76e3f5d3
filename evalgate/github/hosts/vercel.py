"""Vercel sets a status for each project at once, and makes a deployment only when its build has ended, if at all."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evalgate.base.errors import Problem
from evalgate.github.hosts.deployments import SKIPPED, WAS_SKIPPED
from evalgate.github.hosts.reports import HostReports, normalized
from evalgate.github.payloads import Status
from evalgate.github.subject import Preview

_CONTEXT = re.compile(r"Vercel( – .+)?")
_STAGES = ("preview", "production")
_NO_EVENTS = Problem(
    "ended on Vercel, which told GitHub of no deployment",
    'Turn on "deployment_status Events" in the project\'s Git settings, and deploy again; or use the trigger '
    "`repository_dispatch`",
)


def with_projects(reports: HostReports, deployed: Sequence[Preview]) -> list[Preview]:
    """`deployed`, and the projects that have no deployment yet."""
    by_name = {normalized(preview.environment): preview for preview in deployed}
    if reports.wanted and normalized(reports.wanted) in by_name:
        return list(deployed)
    stage = _wanted_stage(reports)
    if stage not in _STAGES:
        return list(deployed)

    announced = []
    for status in reports.statuses():
        context = _CONTEXT.fullmatch(status.context)
        if not context:
            continue
        suffix = context[1] or ""  # " – <project>", where a repository has several
        environments = [name for name in by_name if _is_of_project(name, suffix)]
        for name in environments:
            by_name[name] = replace(by_name[name], host="Vercel")
        if not environments:
            announced.append(_preview_of(status, stage.title() + suffix, reports.commit))
    return [*by_name.values(), *announced]


def _wanted_stage(reports: HostReports) -> str:
    if reports.wanted:
        return _stage_of(reports.wanted)
    if reports.subject.on_base_branch:
        return "production"
    return "preview"


def _stage_of(environment: str) -> str:
    stage, _, _ = normalized(environment).partition(" - ")
    return stage


def _is_of_project(environment: str, suffix: str) -> bool:
    """`environment` is normalized. A status that names no project stands for every one."""
    if not suffix:
        return _stage_of(environment) in _STAGES
    return any(environment == normalized(stage + suffix) for stage in _STAGES)


def _preview_of(status: Status, environment: str, commit: str) -> Preview:
    preview = Preview(environment, commit, status.state, None, status.target_url, host="Vercel", tentative=True)
    if status.state != "success":
        return preview
    if SKIPPED.search(status.description or ""):
        return replace(preview, why_not=WAS_SKIPPED)
    return replace(preview, why_not=_NO_EVENTS)
