"""`summary.md`: the text of the pull request's comment and of the step summary."""

from collections.abc import Iterable
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, Template, TemplateSyntaxError, meta

from evalgate.base.errors import Problem, UsageError, suggest
from evalgate.base.text import counted
from evalgate.base.time_limits import bounded_time
from evalgate.config.sandbox import Sandbox
from evalgate.report import figures, markdown
from evalgate.report.comment_view import CommentView, comment_view
from evalgate.report.report import Report
from evalgate.report.template_cache import TEMPLATES, TemplateCache

# GitHub takes 65,536 characters. Counting bytes is safe, and the rest is room for the hidden marker.
MOST_BYTES = 64_000
_ROW_LIMITS = (100, 70, 50, 30, 20, 10, 5, 1)


def render_comment(report: Report) -> str:
    custom = report.manifest.presentation.comment_template
    if custom is None:
        return _render_to_fit(report, default_template())
    try:
        with bounded_time():
            return _render_to_fit(report, _environment().from_string(custom))
    except Exception as error:  # the run was paid for, so whatever a user's template raises costs only a note
        note = f"`report.template` could not be used, so this is the default comment: {error}"
        noted = report.manifest.with_presentation(notes=(note, *report.manifest.presentation.notes))
        return _render_to_fit(replace(report, manifest=noted), default_template())


@cache
def default_template() -> Template:
    return _environment().overlay(loader=FileSystemLoader(TEMPLATES)).get_template("comment.md.jinja")


def _render_to_fit(report: Report, template: Template) -> str:
    """Drops whole rows until the text fits. Failures go last, and the verdict and link never."""
    for rows in _ROW_LIMITS:
        text = template.render(vars(comment_view(report, rows))).strip() + "\n"
        if len(text.encode(errors="replace")) <= MOST_BYTES:
            return text
    raise ValueError(f"its text is above the limit of {MOST_BYTES:,} bytes")


class _CommentSandbox(Sandbox):
    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        """What a macro printed has been escaped once already."""
        return markdown.Markdown("".join(parts))


def _environment() -> Sandbox:
    environment = _CommentSandbox(
        undefined=StrictUndefined,
        finalize=markdown.escaped,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=TemplateCache(__file__),
        optimized=False,  # optimising a template takes longer than rendering it
    )
    environment.filters |= {
        "code": markdown.code,
        "block": markdown.block,
        "link": markdown.link,
        "links": markdown.prose,
        "counted": counted,
        "number": figures.number,
        "thousands": "{:,}".format,
    }
    return environment


def check_template(source: str, path: Path) -> None:
    """Refuse a template that cannot work before the agent is called, not after."""
    environment = _environment()
    try:
        environment.from_string(source)
    except TemplateSyntaxError as error:
        cause = f"this is not a valid Jinja template: {error.message}"
        raise UsageError(cause, where=f"{path}:{error.lineno}") from None

    known = [field.name for field in fields(CommentView)]
    problems = []
    for name in sorted(meta.find_undeclared_variables(environment.parse(source))):
        if name not in known:
            problems.append(Problem(f"a comment's template cannot see `{name}`", suggest(name, known), where=path))
    if problems:
        raise UsageError.of(problems)
