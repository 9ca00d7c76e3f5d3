"""`summary.md`: the text of the pull request's comment and of the step summary."""

from collections.abc import Iterable
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta

from evalgate.base.cpu_limit import bounded_time
from evalgate.base.errors import UsageError, suggest
from evalgate.base.text import counted
from evalgate.config.sandbox import Sandbox
from evalgate.report import figures, markdown
from evalgate.report.comment_view import CommentView, comment_view
from evalgate.report.report import Report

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
        noted = report.manifest.model_copy(update={"notes": (note, *report.manifest.notes)})
        return _fitted(replace(report, manifest=noted), TEMPLATE.read_text("utf-8"))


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


class _CommentSandbox(Sandbox):
    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        """What a macro printed has been escaped once already."""
        return markdown.Markdown("".join(parts))


def comment_environment() -> Sandbox:
    """Optimising a template takes longer than rendering it."""
    environment = _CommentSandbox(
        undefined=StrictUndefined, finalize=markdown.escaped, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    environment.filters |= {"code": markdown.code, "block": markdown.block, "link": markdown.link}
    environment.filters |= {"links": markdown.prose, "counted": counted}
    environment.filters |= {"number": figures.number, "thousands": "{:,}".format}
    return environment


def check_template(source: str, path: Path) -> None:
    """Refuse a template that cannot work before the agent is called, not after."""
    environment = comment_environment()
    try:
        environment.from_string(source)
    except TemplateSyntaxError as error:
        raise UsageError(f"{path}:{error.lineno}: this is not a valid Jinja template: {error.message}") from None
    known = [field.name for field in fields(CommentView)]
    if unknown := sorted(meta.find_undeclared_variables(environment.parse(source)).difference(known)):
        problem = "{}: a comment's template cannot see `{}`. {}"
        raise UsageError(*(problem.format(path, name, suggest(name, known)) for name in unknown))
