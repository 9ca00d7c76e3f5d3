"""Netlify makes no deployments. Its status links the preview once that is live, and else the build's log."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.reports import HostReports
from evalgate.github.payloads import Status
from evalgate.github.subject import Preview

_CONTEXT = re.compile(r"netlify/.+/deploy-preview", re.IGNORECASE)


def previews(reports: HostReports) -> list[Preview]:
    if reports.wanted and not _CONTEXT.fullmatch(reports.wanted):
        return []
    statuses = reports.statuses(needed=reports.wanted is not None)
    return [_preview_of(status, reports.commit) for status in statuses if _CONTEXT.fullmatch(status.context)]


def _preview_of(status: Status, commit: str) -> Preview:
    link = status.target_url
    preview = Preview(status.context, commit, status.state, None, host="Netlify")
    if status.state != "success":
        return replace(preview, log_url=link)
    links_the_log = urlsplit(link or "").hostname == "app.netlify.com"
    if links_the_log or "cancel" in (status.description or "").lower():
        return replace(preview, log_url=link, tentative=True, why_not=WAS_SKIPPED)
    return replace(preview, url=link)
