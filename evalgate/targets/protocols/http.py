"""Any other endpoint: the request is a template, and JSONPaths pick the reply apart."""

import json
from functools import lru_cache
from typing import Any

from evalgate.base.errors import TryFailed, suggest
from evalgate.base.json_values import as_text, parse_json
from evalgate.config import jsonpath
from evalgate.config.templates import Template, TemplateError
from evalgate.net.messages import Event, Request
from evalgate.targets.config import TargetConfig
from evalgate.targets.draft import Draft, reported_call
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.usage import usage_from

_NAMES = ("message", "messages", "session")
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")
_DEFAULT_BODY = {"message": "{{ message }}"}


@lru_cache(maxsize=64)
def _compiled(body_json: str) -> Template:
    return Template(json.loads(body_json))


def _body(config: TargetConfig) -> Template:
    return _compiled(json.dumps(_DEFAULT_BODY if config.body is None else config.body))


class Http(HttpProtocol):
    keys = HttpProtocol.keys | {"method", "reply", "tool_calls", "session", "context", "usage", "done"}

    def begin(self) -> None:
        self._messages = [{"role": "system", "content": self.system}] if self.system else []

    def validate(self) -> None:
        if name := min(_body(self.config).names.difference(_NAMES), default=None):
            raise ValueError(f"`body` cannot see `{name}`; a column is `row.{name}`. {suggest(name, (*_NAMES, 'row'))}")
        if self.config.method == "GET" and not isinstance(self.config.body, dict | None):
            raise ValueError("with GET, `body` becomes the query, so it must be a mapping")
        if self.config.done and self.config.done.startswith("$"):
            jsonpath.find(self.config.done, None)

    def reports(self) -> set[str]:
        return {name for name, path in (("tools", self.config.tool_calls), ("usage", self.config.usage)) if path}

    def sends_system(self) -> bool:
        return "messages" in _body(self.config).names

    def row_columns(self) -> set[str]:
        return _body(self.config).row_columns

    def ask(self, message: str) -> Request:
        self._messages.append({"role": "user", "content": message})
        names = {"message": message, "messages": self._messages, "session": self.session}
        try:
            body = _body(self.config).render(self.row, names)
        except TemplateError as error:
            raise TryFailed("eval_error", "the target's `body` cannot be rendered", str(error), source="eval") from None
        if self.config.method == "GET":
            query = {key: as_text(value) for key, value in body.items() if value is not None}
            return Request(method="GET", query=query)
        return Request(body, self.config.method)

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
            raise agent_error(document.get("error") or document)
        draft.text += map(as_text, self._found(config.reply, document))
        for found in self._found(config.tool_calls, document):
            for call in found if isinstance(found, list) else [found]:
                parsed = reported_call(call)
                draft.calls[parsed.id or len(draft.calls)] = parsed
        if sessions := self._found(config.session, document):
            self.session = as_text(sessions[-1])
        if contexts := self._found(config.context, document):
            draft.context = contexts[0] if len(contexts) == 1 else contexts
        if counts := self._found(config.usage, document):
            draft.usage = usage_from(counts[-1])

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
        self._messages.append({"role": "assistant", "content": "".join(draft.text)})

    def unended(self, draft: Draft) -> TryFailed:
        advice = "if this agent ends a stream in another way, say how in `done`"
        message = f"the stream closed before its end event ({self.config.done or '[DONE]'}); {advice}"
        return TryFailed("bad_reply", message, "".join(draft.text) or None, retryable=True)

    def _found(self, path: str | None, document: Any) -> list[Any]:
        return [value for value in jsonpath.find(path, document) if value is not None] if path else []

    def _no_reply(self, received: str | None) -> TryFailed:
        return TryFailed("bad_reply", f"`reply: {self.config.reply}` matches nothing in the answer", received)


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
