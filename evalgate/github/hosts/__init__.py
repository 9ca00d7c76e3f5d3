"""One reader a host. Each turns what its host leaves on a commit into previews."""

from evalgate.github.hosts import cloudflare, deployments, netlify, railway, vercel
from evalgate.github.hosts.marks import Marks
from evalgate.github.subject import Preview


def previews_in(marks: Marks) -> list[Preview]:
    found = [*vercel.with_projects(marks, deployments.previews(marks)), *netlify.previews(marks)]
    found = [*(each for each in found if not railway.is_dashboard(each.url)), *railway.previews(marks, found)]
    return [*found, *cloudflare.previews(marks, found)]
