"""The Jinja environment of the comment, in which a user's own template runs too."""

from dataclasses import fields
from pathlib import Path

from jinja2 import StrictUndefined, TemplateSyntaxError, meta

from evalgate.base.errors import UsageError, suggest
from evalgate.config.sandbox import Sandbox
from evalgate.report import figures, markdown
from evalgate.report.comment_view import CommentView


def comment_environment() -> Sandbox:
    environment = Sandbox(undefined=StrictUndefined, finalize=markdown.escaped, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "code": markdown.code,
        "block": markdown.block,
        "link": markdown.link,
        "number": figures.number,
        "thousands": "{:,}".format,
    }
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
        raise UsageError(
            *(f"{path}: a comment's template cannot see `{name}`. {suggest(name, known)}" for name in unknown)
        )
