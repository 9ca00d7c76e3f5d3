"""Cloudflare Pages reports only in a check run, whose summary links the commit's own preview before its branch's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evalgate.base.errors import Problem
from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.reports import HostReports, in_environment, may_mean
from evalgate.github.payloads import CheckRun
from evalgate.github.subject import Preview

_APP_ID = 85455
_NAME = "Cloudflare Pages"
_LINK = re.compile(r"""(?<!Branch )Preview URL:.*?href=["']([^"']+)""", re.DOTALL)
_UNREADABLE = Problem("cannot be read", "Add `checks: read` to the job's `permissions:`")


def previews(reports: HostReports, others: Sequence[Preview]) -> list[Preview]:
    """One for each project, unless `environment` or one of the other hosts' previews already settles it."""
    wanted = reports.wanted
    if wanted and not may_mean(_NAME, wanted):
        return []
    if any(not preview.tentative for preview in in_environment(others, wanted)):
        return []

    newest = {}
    for run in sorted(reports.check_runs(_APP_ID), key=lambda run: run.id):
        if run.name.startswith(_NAME) and run.app and "cloudflare" in run.app.slug:
            newest[run.name] = run
    if wanted and "checks: read" in reports.missing_permissions:
        # Tentative, since a workflow's own environment may have this name.
        return [Preview(wanted, reports.commit, "error", None, tentative=True, why_not=_UNREADABLE)]
    return [_preview_of(run, reports.commit, tentative=not wanted) for run in newest.values()]


def _preview_of(run: CheckRun, commit: str, *, tentative: bool) -> Preview:
    environment = run.name.replace(": ", " – ", 1)
    pending = Preview(
        environment, commit, "pending", None, run.details_url, other_names=(run.name,), host=_NAME, tentative=tentative
    )
    if not run.conclusion:
        return pending
    link = _LINK.search(run.output.summary or "")
    if run.conclusion == "success" and link:
        return replace(pending, state="success", url=link[1])
    if run.conclusion in ("success", "skipped", "neutral"):
        return replace(pending, state="success", tentative=True, why_not=WAS_SKIPPED)
    return replace(pending, state="failure")
