"""Any other endpoint: the request is a template, and JSONPaths pick the reply apart."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx

from evalgate.base.errors import TryFailed, suggest
from evalgate.base.json_values import as_text, parse_json
from evalgate.config import jsonpath
from evalgate.config.templates import Template
from evalgate.config.variables import names_a_credential
from evalgate.net.failures import retry_after
from evalgate.net.login_walls import same_origin
from evalgate.net.messages import Event, Request
from evalgate.targets.draft import Draft, reported_calls
from evalgate.targets.http_protocol import WRONG_SHAPE, HttpProtocol, agent_error
from evalgate.targets.http_requests import Kind, rendered, template_of
from evalgate.targets.usage import later_usage

_NAMES = ("message", "messages", "session", "conversation_id")
_KINDS: tuple[Kind, ...] = ("message", "open", "poll")
_USUAL_STATUSES = [
    f"${holder}.{key}" for holder in ("", ".job", ".task", ".run", ".data") for key in ("status", "state")
]
_READY = ("completed", "complete", "succeeded", "success", "successful", "done", "finished", "ready", "ok", "true")
_FAILED = (
    "failed",
    "failure",
    "error",
    "errored",
    "cancelled",
    "canceled",
    "expired",
    "rejected",
    "timeout",
    "timed_out",
)
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")
_PATH_KEYS = ("tool_calls", "context", "session")


class Http(HttpProtocol):
    keys = HttpProtocol.keys | {"method", "reply", "tool_calls", "session", "context", "usage", "done"}
    keys |= {"ends_by_closing", "open", "poll"}
    rendered_keys = ("path", "headers", "body")
    takes_tool_results = False

    def begin(self) -> None:
        self._messages = [{"role": "system", "content": self.system}] if self.system else []
        self._matched: set[str] = set()  # of `_PATH_KEYS`
        self._own_id = str(uuid4())
        self._poll: Request | None = None  # of this turn

    def recall(self, message: dict[str, Any]) -> None:
        self._messages.append(message)

    def why_no_history(self) -> str | None:
        sends_them = any("messages" in template_of(self.config, kind).names for kind in _KINDS)
        return None if sends_them else "its `body` does not send `messages`. Add them, or use `turns` instead"

    def validate(self) -> None:
        for kind in _KINDS:
            known = (*_NAMES, "job") if kind == "poll" else _NAMES
            if name := min(template_of(self.config, kind).names.difference(known), default=None):
                whose = "`path`, `headers` and `body`" if kind == "message" else f"`{kind}`"
                raise ValueError(
                    f"{whose} cannot see `{name}`; a column is `row.{name}`. {suggest(name, (*known, 'row'))}"
                )
        if self.config.method == "GET" and not isinstance(self.config.body, dict | None):
            raise ValueError("with GET, `body` becomes the query, so it must be a mapping")
        if self.config.done and self.config.done.startswith("$"):
            jsonpath.find(self.config.done, None)

    def reports(self) -> set[str]:
        return {name for name, path in (("tools", self.config.tool_calls), ("usage", self.config.usage)) if path}

    def sends_system(self) -> bool:
        return "messages" in template_of(self.config, "message").names

    def row_columns(self, folder: Path) -> set[str]:
        return {column for kind in _KINDS for column in template_of(self.config, kind).row_columns}

    def secret_columns(self) -> set[str]:
        secret = (value for name, value in self.config.headers.items() if names_a_credential(name))
        return Template(list(secret)).row_columns

    def _request(self, kind: Kind, message: str | None = None, **more: Any) -> Request:
        ids = {"session": self.session, "conversation_id": self._own_id}
        return rendered(self.config, kind, self.row, {"message": message, "messages": self._messages, **ids, **more})

    def opening(self) -> Request | None:
        return self._request("open") if self.config.open else None

    def read_opening(self, body: str) -> None:
        self._read_session(_json_or_none(body))
        if self.config.session and self.session is None:
            raise TryFailed(
                "bad_reply", f"`session: {self.config.session}` matches nothing in the answer to `open`", body
            )

    def ask(self, message: str) -> Request:
        self._messages.append({"role": "user", "content": message})
        self._poll = None
        return self._request("message", message)

    def follow_up(self, draft: Draft, response: httpx.Response, body: str) -> None:
        if (poll := self.config.poll) is None:
            return
        document = _json_or_none(body)
        paths = [poll.status] if poll.status else _USUAL_STATUSES
        status = next((as_text(each).lower() for path in paths for each in jsonpath.find(path, document)), None)
        if status in _FAILED or (isinstance(document, dict) and document.get("error")):
            self.read_document(draft, document)
            raise agent_error(document)
        if response.status_code not in (httpx.codes.ACCEPTED, httpx.codes.NO_CONTENT):
            if status is None and poll.status and self._poll:
                raise TryFailed("bad_reply", f"`poll.status: {poll.status}` matches nothing in the answer", body)
            if status in _READY or (status is None and not poll.status and self._has_reply(document, body)):
                return
        self._read_session(document)
        draft.instead = self._poll = self._poll or self._first_poll(response, document)
        draft.pause_s = retry_after(response) or poll.every

    def _has_reply(self, document: Any, body: str) -> bool:
        """An empty one may be a job's that has yet to write any."""
        if self.config.reply:
            return any(each != "" for each in self._found(self.config.reply, document))
        return self._poll is not None and bool(body)

    def _first_poll(self, response: httpx.Response, job: Any) -> Request:
        request = self._request("poll", job=job)
        if request.path:
            return request
        location = response.headers.get("location") or response.headers.get("operation-location")
        if not location or not same_origin(response.url, url := response.url.join(location)):
            found = "names another origin, and no header follows it there" if location else "has no Location"
            raise TryFailed("bad_reply", f"the receipt {found}. Say where to ask with `poll.path`", as_text(job))
        return replace(request, path=str(url))

    def read_close(self, draft: Draft) -> None:
        draft.complete |= self.config.ends_by_closing and bool(draft.text)

    def _read_session(self, document: Any) -> None:
        if self.config.open and self.session:  # a later answer's id may be that of a message
            self._matched.add("session")
        elif sessions := self._found(self.config.session, document):
            self.session = as_text(sessions[-1])
            self._matched.add("session")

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
        self._read_session(document)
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
        if self.config.ends_by_closing:
            return TryFailed("bad_reply", "the stream closed with no whole reply in it", retryable=True)
        advice = "if this agent ends a stream in another way, say how in `done`, or set `ends_by_closing`"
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
