"""The requests of the `http` protocol, each rendered from a template of its path, headers and body."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.config.columns import Columns
from evalgate.config.templates import Template, TemplateError, is_template
from evalgate.net.messages import Request, media_type
from evalgate.net.urls import with_path
from evalgate.targets.config import TargetConfig

Kind = Literal["message", "open", "poll"]
_EXPRESSION = re.compile(r"(\{\{.*?\}\})")


@lru_cache(maxsize=64)
def _compiled(request_json: str) -> Template:
    return Template(json.loads(request_json))


def _parts(config: TargetConfig, kind: Kind) -> tuple[str, Any, list[str]]:
    """The method, the body, and the path cut into text and expressions. An empty path stands for the target's own."""
    if kind == "message":
        path = []
        if config.path and is_template(config.path):
            path = _EXPRESSION.split(config.path)
        return config.method, _message_body(config), path
    if kind == "open" and config.open:
        return config.open.method, config.open.body, _EXPRESSION.split(config.open.path)
    if kind == "poll" and config.poll and config.poll.path:
        return "GET", None, _EXPRESSION.split(config.poll.path)
    return "GET", None, []


def _message_body(config: TargetConfig) -> Any:
    if config.body is not None:
        return config.body
    content_types = [value for name, value in config.headers.items() if name.lower() == "content-type"]
    if content_types and media_type(content_types[0]) == "text/plain":
        return "{{ message }}"
    return {"message": "{{ message }}"}


def template_of(config: TargetConfig, kind: Kind) -> Template:
    """One template that renders to the request's body, headers and pieces of path."""
    _, body, path = _parts(config, kind)
    headers = {name: value for name, value in config.headers.items() if is_template(value)}
    return _compiled(json.dumps([body, headers, path]))


def render_request(config: TargetConfig, kind: Kind, row: Columns, names: Mapping[str, Any]) -> Request:
    """Raises AttemptFailed."""
    method, _, written_pieces = _parts(config, kind)
    try:
        body, header_values, pieces = template_of(config, kind).render(row, names)
        headers = {name: _header_value(name, value) for name, value in header_values.items() if value is not None}
        path = "".join(map(_path_piece, written_pieces, pieces))
    except TemplateError as error:
        keys = "`path`, `headers` or `body`" if kind == "message" else f"`{kind}`"
        message = f"the target's {keys} cannot be rendered"
        raise AttemptFailed("eval_error", message, str(error), source="eval") from None
    url = None
    if pieces:
        url = with_path(config.url or "", path)
    if method == "GET":
        query = {key: as_text(value) for key, value in (body or {}).items() if value is not None}
        return Request(None, "GET", headers, query, url)
    return Request(body, method, headers, path=url, typed=True)


def _header_value(name: str, value: Any) -> str:
    text = as_text(value).strip()
    if not re.fullmatch(r"[\t\x20-\x7e]*", text):
        raise TemplateError(f"the header `{name}` would hold a line break or a non-ASCII character. Add `| urlencode`")
    return text


def _path_piece(written: str, value: Any) -> str:
    """The text for one piece of the path or query. An expression's value stays one piece, whatever it holds."""
    if value is None:
        return ""
    text = as_text(value)
    if not is_template(written):
        return text
    if text in (".", ".."):
        raise TemplateError(f"`{written}` would step out of the path")
    if "urlencode" in written:
        return text
    return quote(text, safe="")
