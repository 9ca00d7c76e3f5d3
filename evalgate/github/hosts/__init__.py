"""One reader a host. Each turns what its host reports on a commit into previews."""

from evalgate.github.hosts import cloudflare, deployments, netlify, railway, vercel
from evalgate.github.hosts.reports import HostReports
from evalgate.github.subject import Preview


def previews_in(reports: HostReports) -> list[Preview]:
    previews = vercel.with_projects(reports, deployments.previews(reports))
    previews += netlify.previews(reports)
    previews = railway.with_services(reports, previews)
    return previews + cloudflare.previews(reports, previews)
