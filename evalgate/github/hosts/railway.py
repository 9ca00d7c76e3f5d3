"""Railway's deployment links its dashboard. Each service has a status, whose description names the app's host."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from evalgate.base.errors import Problem
from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.reports import HostReports, may_mean
from evalgate.github.payloads import Status
from evalgate.github.subject import Preview

_HOST = re.compile(r"Success - ([\w.:-]+)")
_NO_DOMAIN = Problem("has no public domain on Railway", "Generate one for the service")


def is_dashboard(url: str | None) -> bool:
    return urlsplit(url or "").hostname in ("railway.com", "railway.app")


def is_named(wanted: str | None) -> bool:
    """Whether the input `environment` names Railway, or one of its services."""
    return wanted is not None and may_mean("Railway", wanted)


def with_services(reports: HostReports, deployed: Sequence[Preview]) -> list[Preview]:
    """`deployed`, with Railway's services in place of its deployments."""
    previews = []
    deployments = {}  # Railway's, by its id for the environment
    for preview in deployed:
        if is_dashboard(preview.url):
            deployments[_environment_id(preview.url)] = preview
        else:
            previews.append(preview)
    if reports.wanted and not deployments and not is_named(reports.wanted):
        return previews

    statuses = [status for status in reports.statuses(needed=bool(deployments)) if is_dashboard(status.target_url)]
    for status in statuses:
        service = _preview_of(status, reports.commit)
        deployment = deployments.get(_environment_id(status.target_url))
        if deployment and deployment.why_not:
            service = replace(service, url=None, tentative=True, why_not=deployment.why_not)
        elif deployment:
            service = replace(service, other_names=(deployment.environment,))
        previews.append(service)

    if not statuses:  # no service has reported yet
        for deployment in deployments.values():
            state = deployment.state if deployment.failed else "pending"
            previews.append(replace(deployment, url=None, state=state))
    return previews


def _environment_id(url: str | None) -> str:
    query = parse_qs(urlsplit(url or "").query)
    return "".join(query.get("environmentId", ()))


def _preview_of(status: Status, commit: str) -> Preview:
    _, _, service = status.context.partition(" - ")
    name = f"Railway – {service or status.context}"
    preview = Preview(name, commit, status.state, None, status.target_url, host="Railway")
    description = status.description or ""
    if host := _HOST.fullmatch(description):
        return replace(preview, url=f"https://{host[1]}")
    if description.startswith("No deployment needed"):
        return replace(preview, tentative=True, why_not=WAS_SKIPPED)
    if preview.failed:
        return preview

    # It may be a worker or a database, which is no rival of the app.
    preview = replace(preview, host="", tentative=True)
    if preview.under_way:
        return preview
    return replace(preview, why_not=_NO_DOMAIN)
