"""Netlify makes no deployments. Its status links the preview once that is live, and else the build's log."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.marks import Marks
from evalgate.github.subject import Preview

_CONTEXT = re.compile(r"netlify/.+/deploy-preview", re.IGNORECASE)


def previews(marks: Marks) -> Iterator[Preview]:
    if marks.wanted and not _CONTEXT.fullmatch(marks.wanted):
        return
    for status in marks.statuses(needed=marks.wanted is not None):
        if not _CONTEXT.fullmatch(status.context):
            continue
        name, link = status.context, status.target_url
        if status.state != "success":
            yield Preview(name, marks.commit, status.state, None, link, host="Netlify")
        elif urlsplit(link or "").hostname == "app.netlify.com" or "cancel" in (status.description or "").lower():
            yield Preview(
                name, marks.commit, "success", None, link, host="Netlify", tentative=True, why_not=WAS_SKIPPED
            )
        else:
            yield Preview(name, marks.commit, "success", link, host="Netlify")
