"""Any other endpoint: the request is a template, and JSONPaths pick the reply apart."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx2

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed, Problem, suggest
from evalgate.base.json_values import as_text, parse_json
from evalgate.config import jsonpath
from evalgate.config.columns import Columns
from evalgate.config.templates import Template
from evalgate.config.variables import names_a_credential
from evalgate.net.failures import retry_after
from evalgate.net.login_walls import same_origin
from evalgate.net.messages import Event, Request
from evalgate.targets import http_files
from evalgate.targets.agent import CaseInputs
from evalgate.targets.content import reply_text
from evalgate.targets.draft import Draft, reported_calls
from evalgate.targets.http_protocol import WRONG_SHAPE, HttpProtocol, agent_error
from evalgate.targets.http_requests import Kind, render_request, template_of
from evalgate.targets.usage import updated_usage

_NAMES = ("message", "messages", "files", "session", "conversation_id")
_KINDS: tuple[Kind, ...] = ("message", "open", "poll")
_USUAL_STATUS_PATHS = (
    "$.status",
    "$.state",
    "$.job.status",
    "$.job.state",
    "$.task.status",
    "$.task.state",
    "$.run.status",
    "$.run.state",
    "$.data.status",
    "$.data.state",
)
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
        self._messages: list[dict[str, Any]] = []
        if self.system:
            self._messages.append({"role": "system", "content": self.system})
        self._matched: set[str] = set()  # of `_PATH_KEYS`
        self._conversation_id = str(uuid4())
        self._poll: Request | None = None  # of this turn

    def recall(self, message: dict[str, Any]) -> None:
        self._messages.append(message)

    def why_no_history(self) -> Problem | None:
        if any("messages" in template_of(self.config, kind).names for kind in _KINDS):
            return None
        return Problem("its `body` does not send `messages`", "Add them, or use `turns` instead")

    def recall_with_files(self, message: dict[str, Any], files: Files) -> None:
        self._messages.append(message | {"files": [self.file_part(file) for file in files]})

    def file_part(self, file: Attachment) -> Any:
        return http_files.FileInTemplate(file, file.link or file.base64())

    def why_no_files(self, folder: Path) -> Problem | None:
        return http_files.why_no_files(self.config)

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        return http_files.why_unsendable(self.config, files, row)

    def why_last_turn_fails(self, case: CaseInputs, turns: Sequence[Files]) -> Problem | None:
        return http_files.why_last_turn_fails(self.config, case, turns)

    def validate(self) -> None:
        for kind in _KINDS:
            known = (*_NAMES, "job") if kind == "poll" else _NAMES
            unknown = template_of(self.config, kind).names.difference(known)
            if unknown:
                name = min(unknown)
                keys = "`path`, `headers` and `body`" if kind == "message" else f"`{kind}`"
                advice = suggest(name, (*known, "row"))
                raise ValueError(f"{keys} cannot see `{name}`; a column is `row.{name}`. {advice}")
        if self.config.method == "GET" and not isinstance(self.config.body, dict | None):
            raise ValueError("with GET, `body` becomes the query, so it must be a mapping")
        if self.config.done and self.config.done.startswith("$"):
            jsonpath.find(self.config.done, None)

    def reply_reports(self) -> set[str]:
        return self.config.reported_by_paths()

    def sends_system(self) -> bool:
        return "messages" in template_of(self.config, "message").names

    def row_columns(self, folder: Path) -> set[str]:
        columns: set[str] = set()
        for kind in _KINDS:
            columns |= template_of(self.config, kind).row_columns
        return columns

    def secret_columns(self) -> set[str]:
        credentials = [value for name, value in self.config.headers.items() if names_a_credential(name)]
        return Template(credentials).row_columns

    def _request(self, kind: Kind, message: str | None = None, **more: Any) -> Request:
        names = {
            "message": message,
            "messages": self._messages,
            "files": [],
            "session": self.session,
            "conversation_id": self._conversation_id,
        }
        return render_request(self.config, kind, self.row, names | more)

    def opening(self) -> Request | None:
        return self._request("open") if self.config.open else None

    def read_opening(self, body: str) -> None:
        self._read_session(_json_or_none(body))
        if self.config.session and self.session is None:
            message = f"`session: {self.config.session}` matches nothing in the answer to `open`"
            raise AttemptFailed("bad_reply", message, body)

    def ask(self, message: str, files: Files) -> Request:
        asked: dict[str, Any] = {"role": "user", "content": message}
        if files:
            asked["files"] = [self.file_part(file) for file in files]
        self._messages.append(asked)
        self._poll = None
        return self._request("message", message, files=asked.get("files", []))

    def follow_up(self, draft: Draft, response: httpx2.Response, body: str) -> None:
        poll = self.config.poll
        if poll is None:
            return
        document = _json_or_none(body)
        status = _status_in(document, poll.status)
        if status in _FAILED or (isinstance(document, dict) and document.get("error")):
            self.read_document(draft, document)
            raise agent_error(document)
        if response.status_code not in (httpx2.codes.ACCEPTED, httpx2.codes.NO_CONTENT):
            if status is None and poll.status and self._poll:
                raise AttemptFailed("bad_reply", f"`poll.status: {poll.status}` matches nothing in the answer", body)
            if status in _READY or (status is None and not poll.status and self._has_reply(document, body)):
                return
        self._read_session(document)
        if self._poll is None:
            self._poll = self._first_poll(response, document)
        draft.next_request = self._poll
        draft.pause_s = retry_after(response) or poll.every

    def _has_reply(self, document: Any, body: str) -> bool:
        """An empty reply does not count, since the agent may have yet to write it."""
        if self.config.reply:
            return any(reply != "" for reply in _matches(self.config.reply, document))
        return self._poll is not None and bool(body)

    def _first_poll(self, response: httpx2.Response, job: Any) -> Request:
        request = self._request("poll", job=job)
        if request.path:
            return request
        location = response.headers.get("location") or response.headers.get("operation-location")
        advice = "Say where to ask with `poll.path`"
        if not location:
            raise AttemptFailed("bad_reply", f"the receipt has no Location. {advice}", as_text(job))
        url = response.url.join(location)
        if not same_origin(response.url, url):
            message = f"the receipt names another origin, and no header follows it there. {advice}"
            raise AttemptFailed("bad_reply", message, as_text(job))
        return replace(request, path=str(url))

    def read_close(self, draft: Draft) -> None:
        if self.config.ends_by_closing and draft.text:
            draft.saw_end = True

    def _read_session(self, document: Any) -> None:
        if self.config.open and self.session:  # a later answer's id may be that of a message
            self._matched.add("session")
        elif sessions := _matches(self.config.session, document):
            self.session = as_text(sessions[-1])
            self._matched.add("session")

    def read_body(self, draft: Draft, body: str) -> None:
        try:
            document = parse_json(body)
        except ValueError:
            if self.config.reply and body.lstrip().startswith(("{", "[")):
                raise AttemptFailed("bad_reply", "the answer is not whole JSON", body, retryable=True) from None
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
        draft.text += map(reply_text, _matches(config.reply, document))
        for key in _PATH_KEYS:
            if _reaches(getattr(config, key), document):
                self._matched.add(key)
        self._read_calls(draft, document)
        self._read_session(document)
        if contexts := _matches(config.context, document):
            draft.context = contexts[0] if len(contexts) == 1 else contexts
        draft.usage = updated_usage(draft.usage, _matches(config.usage, document))

    def _read_calls(self, draft: Draft, document: Any) -> None:
        earlier = set(draft.calls)
        for call in reported_calls(_matches(self.config.tool_calls, document)):
            # A later event may tell more of a call. Two calls that only share an id stay two.
            key = (call.id, call.name)
            if call.id and (key in earlier or key not in draft.calls):
                draft.calls[key] = call
            else:
                draft.calls[len(draft.calls)] = call

    def read_event(self, draft: Draft, event: Event) -> None:
        done = self.config.done or "[DONE]"
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == done:
            draft.end()
            return
        is_named_end = event.name == done
        if event.name in _KEEP_ALIVES and not is_named_end:
            return
        if self.config.reply and not event.data.lstrip().startswith(("{", "[", '"')):
            document = None
            if event.data.strip() not in ("", *_KEEP_ALIVES) and not is_named_end:
                draft.pass_over(event.data)
        elif self.config.reply:
            document = event.json()
        else:
            document = _json_or_none(event.data)
            if not (is_named_end or _marks_end(done, document)):
                draft.text.append(event.data)
        self.read_document(draft, document)
        if is_named_end or _marks_end(done, document):
            draft.end()

    def finish(self, draft: Draft) -> None:
        if not draft.text and self.config.reply:
            raise self._no_reply(None)
        unmatched = []
        for key in _PATH_KEYS:
            path = getattr(self.config, key)
            if path and key not in self._matched:
                unmatched.append(f"{key}: {path}")
        draft.unmatched = tuple(unmatched)
        self._messages.append({"role": "assistant", "content": "".join(draft.text)})

    def unended(self, draft: Draft) -> AttemptFailed:
        if self.config.ends_by_closing:
            return AttemptFailed("bad_reply", "the stream closed with no whole reply in it", retryable=True)
        advice = "if this agent ends a stream in another way, say how in `done`, or set `ends_by_closing`"
        message = f"the stream closed before its end event ({self.config.done or '[DONE]'}); {advice}"
        return AttemptFailed("bad_reply", message, "".join(draft.text) or None, retryable=True)

    def _no_reply(self, received: str | None) -> AttemptFailed:
        return AttemptFailed("bad_reply", f"`reply: {self.config.reply}` matches nothing in the answer", received)


def _matches(path: str | None, document: Any) -> list[Any]:
    """What a path finds, without JSON's nulls."""
    if not path:
        return []
    return [value for value in jsonpath.find(path, document) if value is not None]


def _status_in(document: Any, status_path: str | None) -> str | None:
    """The status at `poll.status`, or else at the first of the usual places, in lower case."""
    paths = (status_path,) if status_path else _USUAL_STATUS_PATHS
    for path in paths:
        if statuses := jsonpath.find(path, document):
            return as_text(statuses[0]).lower()
    return None


def _reaches(path: str | None, document: Any) -> bool:
    """Whether a path finds anything, if only a null or, before its `[*]` or filter, an empty list."""
    if not path:
        return False
    if jsonpath.find(path, document):
        return True
    holder = re.split(r"\[\s*[*?]|\.\*", path)[0].rstrip(".")
    return holder != path and [] in jsonpath.find(holder or "$", document)


def _json_or_none(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def _marks_end(done: str, document: Any) -> bool:
    """Whether an event's data is the end of the stream, as the target's `done` describes it."""
    if done.startswith("$"):
        return any(value is not None and value is not False for value in jsonpath.find(done, document))
    if not isinstance(document, dict):
        return False
    return done in (document.get("type"), document.get("event")) or document.get(done) is True
