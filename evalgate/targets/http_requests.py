"""The requests of the `http` protocol, each rendered from a template of its path, headers and body."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import as_text
from evalgate.config.columns import Columns
from evalgate.config.templates import Template, TemplateError, is_template
from evalgate.net.encoding import media_type
from evalgate.net.messages import Request
from evalgate.net.urls import with_path
from evalgate.targets.config import TargetConfig

Kind = Literal["message", "open", "poll"]
_EXPRESSION = re.compile(r"(\{\{.*?\}\})")


@lru_cache(maxsize=64)
def _compiled(request_json: str) -> Template:
    return Template(json.loads(request_json))


def _parts(config: TargetConfig, kind: Kind) -> tuple[str, Any, list[str]]:
    """The method, the body, and the path cut into text and expressions. No path is the target's own."""
    if kind == "open" and config.open:
        return config.open.method, config.open.body, _EXPRESSION.split(config.open.path)
    if kind != "message":
        return (
            "GET",
            None,
            _EXPRESSION.split(config.poll.path) if kind == "poll" and config.poll and config.poll.path else [],
        )
    types = (value for name, value in config.headers.items() if name.lower() == "content-type")
    default = "{{ message }}" if media_type(next(types, "")) == "text/plain" else {"message": "{{ message }}"}
    path = _EXPRESSION.split(config.path or "") if is_template(config.path) else []
    return config.method, default if config.body is None else config.body, path


def template_of(config: TargetConfig, kind: Kind) -> Template:
    _, body, path = _parts(config, kind)
    headers = {name: value for name, value in config.headers.items() if is_template(value)}
    return _compiled(json.dumps([body, headers, path]))


def rendered(config: TargetConfig, kind: Kind, row: Columns, names: Mapping[str, Any]) -> Request:
    method, _, written = _parts(config, kind)
    try:
        body, values, pieces = template_of(config, kind).render(row, names)
        headers = {name: _header(name, value) for name, value in values.items() if value is not None}
        path = "".join(map(_in_path, written, pieces))
    except TemplateError as error:
        cause = "the target's `path`, `headers` or `body`" if kind == "message" else f"the target's `{kind}`"
        raise TryFailed("eval_error", f"{cause} cannot be rendered", str(error), source="eval") from None
    url = with_path(config.url or "", path) if pieces else None
    if method == "GET":
        query = {key: as_text(value) for key, value in (body or {}).items() if value is not None}
        return Request(None, "GET", headers, query, url)
    return Request(body, method, headers, path=url, typed=True)


def _header(name: str, value: Any) -> str:
    if not re.fullmatch(r"[\t\x20-\x7e]*", text := as_text(value).strip()):
        raise TemplateError(f"the header `{name}` would hold a line break or a non-ASCII character. Add `| urlencode`")
    return text


def _in_path(written: str, value: Any) -> str:
    """A value stays one piece of the path or query, whatever it holds."""
    text = "" if value is None else as_text(value)
    if text in (".", "..") and is_template(written):
        raise TemplateError(f"`{written}` would step out of the path")
    return quote(text, safe="") if is_template(written) and "urlencode" not in written else text
