"""`summary.md`: the text of the pull request's comment and of the step summary."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from jinja2 import Template

from evalgate.base.cpu_limit import bounded_time
from evalgate.report.comment_view import comment_view
from evalgate.report.report import Report
from evalgate.report.user_template import comment_environment

TEMPLATE = Path(__file__).parent / "templates" / "comment.md.jinja"
# GitHub takes 65,536 characters. Counting bytes is safe, and the rest is room for the hidden marker.
MOST_BYTES = 64_000
_ROWS_TO_TRY = (100, 70, 50, 30, 20, 10, 5, 1)


def render_comment(report: Report) -> str:
    own = report.manifest.comment_template
    if own is None:
        return _fitted(report, TEMPLATE.read_text("utf-8"))
    try:
        with bounded_time():
            return _fitted(report, own)
    except Exception as error:  # the run was paid for, so whatever a user's template raises costs only a note
        note = f"`report.template` could not be used, so this is the default comment: {error}"
        return _fitted(
            replace(report, manifest=report.manifest.model_copy(update={"notes": (note, *report.manifest.notes)})),
            TEMPLATE.read_text("utf-8"),
        )


@lru_cache(maxsize=4)
def _compiled(source: str) -> Template:
    return comment_environment().from_string(source)


def _fitted(report: Report, source: str) -> str:
    """Drops whole rows until the text fits. Failures go last, and the verdict and link never."""
    template = _compiled(source)
    for rows in _ROWS_TO_TRY:
        text = template.render(vars(comment_view(report, rows))).strip() + "\n"
        if len(text.encode(errors="replace")) <= MOST_BYTES:
            return text
    raise ValueError(f"its text is above the limit of {MOST_BYTES:,} bytes")
