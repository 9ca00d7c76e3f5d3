"""Railway's deployment links its dashboard. Each service has a status, whose description names the app's host."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.marks import Marks
from evalgate.github.hosts.names import may_mean
from evalgate.github.payloads import Status
from evalgate.github.subject import Preview

_HOST = re.compile(r"Success - ([\w.:-]+)")
_NO_DOMAIN = "has no public domain on Railway. Generate one for the service"


def is_dashboard(url: str | None) -> bool:
    return urlsplit(url or "").hostname in ("railway.com", "railway.app")


def is_named(wanted: str | None) -> bool:
    return bool(wanted and may_mean("Railway", wanted))


def previews(marks: Marks, deployed: Sequence[Preview]) -> Iterator[Preview]:
    environments = {_environment_id(each.url): each for each in deployed if is_dashboard(each.url)}
    by_name = is_named(marks.wanted)
    if marks.wanted and not (environments or by_name):
        return
    statuses = [each for each in marks.statuses(needed=bool(environments)) if is_dashboard(each.target_url)]
    for status in statuses:
        deployment = environments.get(_environment_id(status.target_url))
        if deployment and deployment.why_not:
            yield replace(_of_service(status, marks.commit), url=None, tentative=True, why_not=deployment.why_not)
        else:
            yield replace(
                _of_service(status, marks.commit), other_names=(deployment.environment,) if deployment else ()
            )
    for deployment in () if statuses else environments.values():
        yield replace(deployment, url=None, state=deployment.state if deployment.failed else "pending")


def _environment_id(url: str | None) -> str:
    return "".join(parse_qs(urlsplit(url or "").query).get("environmentId", ()))


def _of_service(status: Status, commit: str) -> Preview:
    name, said = f"Railway – {status.context.partition(' - ')[2] or status.context}", status.description or ""
    preview = Preview(name, commit, status.state, None, status.target_url, host="Railway")
    if found := _HOST.fullmatch(said):
        return replace(preview, url=f"https://{found[1]}")
    if said.startswith("No deployment needed"):
        return replace(preview, tentative=True, why_not=WAS_SKIPPED)
    if preview.failed:
        return preview
    # It may be a worker or a database, which is no rival of the app.
    return replace(preview, host="", tentative=True, why_not=None if preview.under_way else _NO_DOMAIN)
