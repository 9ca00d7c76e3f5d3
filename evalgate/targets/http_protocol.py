"""The base classes of protocols over HTTP, which build requests and fold what comes back into a draft of the turn."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx2

from evalgate.auth.tokens import tokens_for
from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.time_limits import TooSlow
from evalgate.config.columns import Columns
from evalgate.config.runtime import Runtime
from evalgate.config.templates import is_template
from evalgate.net.client import HttpClient
from evalgate.net.failures import HttpFailure
from evalgate.net.messages import Event, Request
from evalgate.net.throttle import Throttle
from evalgate.net.urls import LOOPBACK, host_of, openai_urls, with_path
from evalgate.targets.agent import AddressKey, Agent, AgentProtocol
from evalgate.targets.draft import Draft, DraftCall, is_content_filter_error, text_of

WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, httpx2.InvalidURL, TooSlow)


class HttpProtocol(AgentProtocol):
    """Replies are read by plain indexing: a KeyError, TypeError or the like is reported as a wrong shape."""

    path: ClassVar[str] = ""
    keys = frozenset({"url", "path", "headers", "api_key", "auth", "model", "body", "price"})
    addressed_by: ClassVar[AddressKey | None] = "url"
    end_event: ClassVar[str] = ""
    row: Columns
    system: str | None
    session: str | None = None

    def for_case(
        self,
        row: Columns,
        system: str | None,
        history: Sequence[Mapping[str, Any]] = (),
        history_files: Mapping[int, Files] | None = None,
    ) -> Self:
        """A copy that holds one new conversation."""
        conversation = replace(self)
        conversation.row = row
        conversation.system = system or self.config.system
        conversation.begin()
        for index, message in enumerate(history):
            if history_files and index in history_files:
                conversation.recall_with_files(dict(message), history_files[index])
            else:
                conversation.recall(dict(message))
        return conversation

    def begin(self) -> None:
        """Sets up what a conversation keeps."""

    def recall(self, message: dict[str, Any]) -> None:
        """Puts a message before the first turn. A protocol that can do so defines this."""
        raise NotImplementedError

    def recall_with_files(self, message: dict[str, Any], files: Files) -> None:
        self.recall(message | {"content": self.content(message["content"], files)})

    def content(self, text: str, files: Files) -> Any:
        """A user's message: its text alone, or its parts if it has files."""
        if not files:
            return text
        return self.parts(text, files)

    def parts(self, text: str, files: Files) -> list[Any]:
        """Servers refuse an empty text beside a file."""
        parts = [self.file_part(file) for file in files]
        if text or not files:
            parts.insert(0, self.text_part(text))
        return parts

    def text_part(self, text: str) -> Any:
        return {"type": "text", "text": text}

    def file_part(self, file: Attachment) -> Any:
        """A file in the protocol's own form. A protocol that carries files defines this."""
        raise NotImplementedError

    def why_no_files(self, folder: Path) -> Problem | None:
        if type(self).file_part is HttpProtocol.file_part:
            return super().why_no_files(folder)
        return None

    def why_no_history(self) -> Problem | None:
        if type(self).recall is HttpProtocol.recall:
            return super().why_no_history()
        return None

    def connect(self, runtime: Runtime) -> Agent:
        from evalgate.targets.http_agent import HttpAgent

        config = self.config
        headers = {name: value for name, value in config.headers.items() if not self.renders("headers", value)}
        if config.api_key:
            headers = self.key_headers(config.api_key) | headers
        throttle = Throttle(config.concurrency, runtime.deadline)
        address, *others = self._endpoints()
        tokens = tokens_for(config.auth, runtime)
        client = HttpClient(address, headers, throttle, tokens, other_addresses=others)
        return HttpAgent(self, client)

    def renders(self, key: str, value: str | None) -> bool:
        """Whether this value of the key is a template that is filled in for each request."""
        return key in self.rendered_keys and is_template(value)

    def _endpoints(self) -> list[str]:
        base = self.config.url or ""
        path = self.config.path
        if path is None:
            return self.default_urls(base)
        if self.renders("path", path):
            return [base]
        return [with_path(base, path)]

    def address(self) -> str:
        if not self.config.url:
            return self.location()
        url = httpx2.URL(self._endpoints()[0])
        host = "localhost" if url.host in LOOPBACK else url.host.rstrip(".")
        return f"{host}:{url.port}{url.path.rstrip('/')}?{sorted(url.params.multi_items())}"

    def location(self) -> str:
        return host_of(self.config.url or "")

    def default_urls(self, base: str) -> list[str]:
        """The endpoint and, where a base URL can be read in two ways, the other."""
        return [with_path(base, self.path)]

    @classmethod
    def key_headers(cls, api_key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {api_key}"}

    def validate(self) -> None:
        if not isinstance(self.config.body, dict | None):
            raise ValueError("`body` holds fields to add to each request, so it must be a mapping")

    def reply_reports(self) -> set[str]:
        return {"tools", "usage"}

    def card_addresses(self, url: httpx2.URL) -> Sequence[str]:
        """Where the agent may describe itself. The first card found is read before the first message."""
        return ()

    def read_card(self, url: httpx2.URL, card: Any) -> None:
        raise NotImplementedError

    def opening(self) -> Request | None:
        """What opens a conversation on the server, before its first message."""
        return None

    def read_opening(self, body: str) -> None:
        raise NotImplementedError

    def closing(self) -> Request | None:
        """What ends a conversation on the server."""
        return None

    def decide(self, call: DraftCall, approval_id: str) -> bool:
        """Whether a call that asks for approval gets it: only if the target's `approve` names the tool."""
        approved = call.name in self.config.approve or "*" in self.config.approve
        call.approval = "approved" if approved else "denied"
        call.approval_id = approval_id
        return approved

    def post(self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Request:
        """A request of the fields that are set, and those of the target's `body`."""
        fields = {key: value for key, value in body.items() if value is not None}
        return Request(fields | (self.config.body or {}), headers=headers or {})

    @abstractmethod
    def ask(self, message: str, files: Files) -> Request: ...

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        """The request that hands tool results and approvals to a waiting model."""
        message = f"protocol `{self.config.protocol}` takes no tool results; remove `tool_results`"
        raise AttemptFailed("eval_error", message, source="eval")

    def url_of(self, path: str) -> str:
        """The URL of another route under the target's."""
        return with_path(self._endpoints()[0], path)

    def follow_up(self, draft: Draft, response: httpx2.Response, body: str) -> None:
        """Sets the draft's `next_request` if this reply is only a receipt, and says where to look for the answer."""

    def read_close(self, draft: Draft) -> None:
        """A stream has closed in good order. Where that is how one ends, this completes the draft."""

    def read_failure(self, draft: Draft, failure: HttpFailure) -> None:
        """Raises the failure, unless this error status is an answer."""
        with suppress(AttemptFailed, *WRONG_SHAPE):  # it may tell of the calls that came before the error
            self.read_body(draft, failure.body)
        raise failure

    def read_body(self, draft: Draft, body: str) -> None:
        """Folds a reply that is not a stream."""
        self.read_document(draft, parse_json(body))

    @abstractmethod
    def read_document(self, draft: Draft, document: Any) -> None: ...

    @abstractmethod
    def read_event(self, draft: Draft, event: Event) -> None: ...

    def finish(self, draft: Draft) -> None:
        """Called with each whole reply, to keep what the next request needs."""

    def unended(self, draft: Draft) -> AttemptFailed:
        """The failure for a stream that closed too early."""
        message = f"the stream closed before its end event ({self.end_event})"
        received = "".join(draft.text or draft.messages())
        return AttemptFailed("bad_reply", message, received or None, retryable=True)


class EventProtocol(HttpProtocol):
    """For a protocol whose stream is JSON events that each name their `type`."""

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == "[DONE]":
            draft.closed = draft.saw_end  # it follows the end event, and cannot stand for it
        elif event.data.strip():
            self._read_data(draft, event.json(), event.name)

    def read_document(self, draft: Draft, document: Any) -> None:
        """Where a protocol has no other form, a reply in JSON is the list of its events."""
        events = document if isinstance(document, list) else [document]
        for data in events:
            self._read_data(draft, data, None)
        if not draft.saw_end:
            raise ValueError("it holds no end event")

    def _read_data(self, draft: Draft, data: Any, name: str | None) -> None:
        kind = text_of(data.get("type", name))
        if kind == "error" or (not kind and data.get("error")):
            raise agent_error(data.get("error") or data.get("errorText") or data)
        self.fold(draft, kind, data)

    @abstractmethod
    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        """Takes in one event. A kind that it does not know goes to `draft.pass_over`."""


class OpenAIProtocol(HttpProtocol):
    """What OpenAI's two APIs share: how a base URL is read, and Azure's content filter."""

    route: ClassVar[str]

    def default_urls(self, base: str) -> list[str]:
        return openai_urls(base, self.route, versioned=True)

    def read_failure(self, draft: Draft, failure: HttpFailure) -> None:
        if failure.status == 400 and is_content_filter_error(failure.body):
            draft.filtered()
        else:
            super().read_failure(draft, failure)


def refuse_files_in_answer(files: Files) -> None:
    """For an agent that stands at a question of its own, where its protocol has a place only for a value."""
    if files:
        message = "the agent waits for the answer to a question, which cannot hold a file. Attach it to another turn"
        raise AttemptFailed("eval_error", message, source="eval")


def agent_error(cause: Any) -> AttemptFailed:
    """The failure for an error that the agent reported inside a 200."""
    if isinstance(cause, dict) and isinstance(cause.get("message"), str) and not cause.get("data"):
        code = cause.get("code") or cause.get("type")
        cause = cause["message"]
        if code and code not in ("error", "RUN_ERROR"):
            cause += f" ({code})"
    return AttemptFailed("error_event", "the agent reported an error", as_text(cause), retryable=True)
