"""Cloudflare Pages reports only in a check run, whose summary links the commit's own preview before its branch's."""

import re
from collections.abc import Iterator, Sequence

from evalgate.github.hosts.deployments import WAS_SKIPPED
from evalgate.github.hosts.marks import Marks
from evalgate.github.hosts.names import in_environment, may_mean
from evalgate.github.subject import Preview

_APP_ID = 85455
_NAME = "Cloudflare Pages"
_LINK = re.compile(r"""(?<!Branch )Preview URL:.*?href=["']([^"']+)""", re.DOTALL)


def previews(marks: Marks, others: Sequence[Preview]) -> Iterator[Preview]:
    named = bool(marks.wanted and may_mean(_NAME, marks.wanted))
    if (marks.wanted and not named) or not all(each.tentative for each in in_environment(others, marks.wanted)):
        return
    runs = sorted(marks.check_runs(_APP_ID), key=lambda run: run.id)
    if named and "checks: read" in marks.missing:  # tentative, since a workflow's own environment may have this name
        why_not = "cannot be read. Add `checks: read` to the job's `permissions:`"
        yield Preview(marks.wanted or "", marks.commit, "error", None, tentative=True, why_not=why_not)
    newest = {run.name: run for run in runs if run.name.startswith(_NAME) and run.app and "cloudflare" in run.app.slug}
    for name, run in newest.items():
        link = _LINK.search(run.output.summary or "") if run.conclusion == "success" else None
        skipped = not link and run.conclusion in ("success", "skipped", "neutral")
        yield Preview(
            name.replace(": ", " – ", 1),
            marks.commit,
            "success" if link or skipped else "failure" if run.conclusion else "pending",
            link[1] if link else None,
            run.details_url,
            other_names=(name,),
            host=_NAME,
            tentative=skipped or not named,
            why_not=WAS_SKIPPED if skipped else None,
        )
