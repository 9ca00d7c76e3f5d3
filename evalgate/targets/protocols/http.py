"""Any other endpoint: the request is a template, and JSONPaths pick the reply apart."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from evalgate.base.errors import TryFailed, suggest
from evalgate.base.json_values import as_text, parse_json
from evalgate.config import jsonpath
from evalgate.config.templates import Template, TemplateError, is_template
from evalgate.config.variables import names_a_credential
from evalgate.net.encoding import media_type
from evalgate.net.messages import Event, Request
from evalgate.net.urls import with_path
from evalgate.targets.config import TargetConfig
from evalgate.targets.draft import Draft, reported_calls
from evalgate.targets.http_protocol import WRONG_SHAPE, HttpProtocol, agent_error
from evalgate.targets.usage import later_usage

_NAMES = ("message", "messages", "session")
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")
_EXPRESSION = re.compile(r"(\{\{.*?\}\})")
_PATH_KEYS = ("tool_calls", "context", "session")
_DEFAULT_BODY = {"message": "{{ message }}"}


@lru_cache(maxsize=64)
def _compiled(request_json: str) -> Template:
    return Template(json.loads(request_json))


def _request(config: TargetConfig) -> Template:
    """Its body, the headers that are templates, and the path cut into text and expressions."""
    headers = {name: value for name, value in config.headers.items() if is_template(value)}
    path = _EXPRESSION.split(config.path or "") if is_template(config.path) else []
    types = (value for name, value in config.headers.items() if name.lower() == "content-type")
    default = "{{ message }}" if media_type(next(types, "")) == "text/plain" else _DEFAULT_BODY
    return _compiled(json.dumps([default if config.body is None else config.body, headers, path]))


class Http(HttpProtocol):
    keys = HttpProtocol.keys | {"method", "reply", "tool_calls", "session", "context", "usage", "done"}
    rendered_keys = ("path", "headers", "body")
    takes_tool_results = False

    def begin(self) -> None:
        self._messages = [{"role": "system", "content": self.system}] if self.system else []
        self._matched: set[str] = set()  # of `_PATH_KEYS`

    def validate(self) -> None:
        if name := min(_request(self.config).names.difference(_NAMES), default=None):
            advice = suggest(name, (*_NAMES, "row"))
            raise ValueError(f"`path`, `headers` and `body` cannot see `{name}`; a column is `row.{name}`. {advice}")
        if self.config.method == "GET" and not isinstance(self.config.body, dict | None):
            raise ValueError("with GET, `body` becomes the query, so it must be a mapping")
        if self.config.done and self.config.done.startswith("$"):
            jsonpath.find(self.config.done, None)

    def reports(self) -> set[str]:
        return {name for name, path in (("tools", self.config.tool_calls), ("usage", self.config.usage)) if path}

    def sends_system(self) -> bool:
        return "messages" in _request(self.config).names

    def row_columns(self) -> set[str]:
        return _request(self.config).row_columns

    def secret_columns(self) -> set[str]:
        secret = (value for name, value in self.config.headers.items() if names_a_credential(name))
        return Template(list(secret)).row_columns

    def ask(self, message: str) -> Request:
        config = self.config
        self._messages.append({"role": "user", "content": message})
        names = {"message": message, "messages": self._messages, "session": self.session}
        try:
            body, values, pieces = _request(config).render(self.row, names)
            headers = {name: _header(name, value) for name, value in values.items() if value is not None}
            path = "".join(map(_in_path, _EXPRESSION.split(config.path or ""), pieces))
        except TemplateError as error:
            cause = "the target's `path`, `headers` or `body` cannot be rendered"
            raise TryFailed("eval_error", cause, str(error), source="eval") from None
        url = with_path(config.url or "", path) if pieces else None
        if config.method == "GET":
            query = {key: as_text(value) for key, value in body.items() if value is not None}
            return Request(None, "GET", headers, query, url)
        return Request(body, config.method, headers, path=url, typed=True)

    def read_body(self, draft: Draft, body: str) -> None:
        try:
            document = parse_json(body)
        except ValueError:
            if self.config.reply and body.lstrip().startswith(("{", "[")):
                raise TryFailed("bad_reply", "the answer is not whole JSON", body, retryable=True) from None
            document = body
        self.read_document(draft, document)
        if not self.config.reply:
            draft.text = [body]
        elif not draft.text:
            raise self._no_reply(body)

    def read_document(self, draft: Draft, document: Any) -> None:
        config = self.config
        if isinstance(document, dict) and (document.get("error") or document.get("type") == "error"):
            with suppress(*WRONG_SHAPE):
                self._read_calls(draft, document)
            raise agent_error(document.get("error") or document)
        draft.text += map(as_text, self._found(config.reply, document))
        self._matched.update(key for key in _PATH_KEYS if _reaches(getattr(config, key), document))
        self._read_calls(draft, document)
        if sessions := self._found(config.session, document):
            self.session = as_text(sessions[-1])
        if contexts := self._found(config.context, document):
            draft.context = contexts[0] if len(contexts) == 1 else contexts
        draft.usage = later_usage(draft.usage, self._found(config.usage, document))

    def _read_calls(self, draft: Draft, document: Any) -> None:
        earlier = set(draft.calls)
        for call in reported_calls(self._found(self.config.tool_calls, document)):
            # A later event may tell more of a call. Two calls that only share an id stay two.
            key = (call.id, call.name)
            draft.calls[key if call.id and (key in earlier or key not in draft.calls) else len(draft.calls)] = call

    def read_event(self, draft: Draft, event: Event) -> None:
        done = self.config.done or "[DONE]"
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == done:
            draft.end()
            return
        last = event.name == done
        if event.name in _KEEP_ALIVES and not last:
            return
        if self.config.reply and not event.data.lstrip().startswith(("{", "[", '"')):
            document = None  # a keep-alive such as "ping"
        elif self.config.reply:
            document = event.json()
        else:
            document = _json_or_none(event.data)
            draft.text += [] if last or _marks_end(done, document) else [event.data]
        self.read_document(draft, document)
        if last or _marks_end(done, document):
            draft.end()

    def finish(self, draft: Draft) -> None:
        if not draft.text and self.config.reply:
            raise self._no_reply(None)
        paths = ((key, getattr(self.config, key)) for key in _PATH_KEYS if key not in self._matched)
        draft.unmatched = tuple(f"{key}: {path}" for key, path in paths if path)
        self._messages.append({"role": "assistant", "content": "".join(draft.text)})

    def unended(self, draft: Draft) -> TryFailed:
        advice = "if this agent ends a stream in another way, say how in `done`"
        message = f"the stream closed before its end event ({self.config.done or '[DONE]'}); {advice}"
        return TryFailed("bad_reply", message, "".join(draft.text) or None, retryable=True)

    def _found(self, path: str | None, document: Any) -> list[Any]:
        return [value for value in jsonpath.find(path, document) if value is not None] if path else []

    def _no_reply(self, received: str | None) -> TryFailed:
        return TryFailed("bad_reply", f"`reply: {self.config.reply}` matches nothing in the answer", received)


def _reaches(path: str | None, document: Any) -> bool:
    """Whether a path finds anything, if only a null or, before its `[*]` or filter, an empty list."""
    if not path:
        return False
    holder = re.split(r"\[\s*[*?]|\.\*", path)[0].rstrip(".")
    return bool(jsonpath.find(path, document)) or (holder != path and [] in jsonpath.find(holder or "$", document))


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


def _json_or_none(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def _marks_end(done: str, document: Any) -> bool:
    if done.startswith("$"):
        return any(value is not None and value is not False for value in jsonpath.find(done, document))
    fields = document if isinstance(document, dict) else {}
    return done in (fields.get("type"), fields.get("event")) or fields.get(done) is True
