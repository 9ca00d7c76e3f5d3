"""Vercel sets a status for each project at once, and makes a deployment only when its build has ended, if at all."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evalgate.github.hosts.deployments import SKIPPED, WAS_SKIPPED
from evalgate.github.hosts.marks import Marks
from evalgate.github.hosts.names import plain
from evalgate.github.payloads import Status
from evalgate.github.subject import Preview

_CONTEXT = re.compile(r"Vercel( – .+)?")
_NO_EVENTS = (
    'ended on Vercel, which told GitHub of no deployment. Turn on "deployment_status Events" in the project\'s Git '
    "settings, and deploy again; or use the trigger `repository_dispatch`"
)


def with_projects(marks: Marks, deployed: Sequence[Preview]) -> list[Preview]:
    """`deployed`, and the projects that have no deployment yet."""
    by_name = {plain(each.environment): each for each in deployed}
    stage = plain(marks.wanted or ("production" if marks.subject.on_base_branch else "preview")).partition(" - ")[0]
    if stage not in ("preview", "production") or (marks.wanted and plain(marks.wanted) in by_name):
        return list(deployed)
    announced = []
    for status in marks.statuses():
        if not (project := _CONTEXT.fullmatch(status.context)):
            continue
        names = [plain(f"{each}{project[1] or ''}") for each in ("Preview", "Production")]
        own = [name for name in by_name if name in names or (not project[1] and name.partition(" - ")[0] in names)]
        by_name |= {name: replace(by_name[name], host="Vercel") for name in own}
        if not own:
            announced.append(_announced(f"{stage.title()}{project[1] or ''}", marks.commit, status))
    return [*by_name.values(), *announced]


def _announced(environment: str, commit: str, status: Status) -> Preview:
    why_not = None
    if status.state == "success":
        why_not = WAS_SKIPPED if SKIPPED.search(status.description or "") else _NO_EVENTS
    preview = Preview(environment, commit, status.state, None, status.target_url)
    return replace(preview, host="Vercel", tentative=True, why_not=why_not)
