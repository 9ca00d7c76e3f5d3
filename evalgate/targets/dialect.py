"""What a protocol is: a builder of requests, and a fold of what comes back into a draft of the turn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import httpx

from evalgate.errors import TryFailed
from evalgate.model import Usage
from evalgate.targets.events import Event
from evalgate.targets.transport import Request
from evalgate.templates import Columns
from evalgate.values import as_text, parse_json

if TYPE_CHECKING:
    from evalgate.targets.config import TargetConfig


@dataclass
class DraftCall:
    name: str = ""
    id: str | None = None
    arguments: Any = ""  # JSON text, which may arrive in pieces, or the parsed value
    result: Any = None
    answered: bool = False  # by the server or by the eval; otherwise the model is waiting
    approval: Literal["approved", "denied"] | None = None
    approval_id: str | None = None

    def settle(self, result: Any) -> None:
        self.result, self.answered = result, True


@dataclass
class Draft:
    """One reply as it arrives."""

    text: list[str] = field(default_factory=list)
    parts: dict[object, list[str]] = field(default_factory=dict)  # where a reply is several messages, by their keys
    calls: dict[object, DraftCall] = field(default_factory=dict)  # by the protocol's own key
    decided: dict[object, DraftCall] = field(default_factory=dict)  # the last round's approvals, awaiting results
    usage: Usage | None = None
    context: Any = None
    cut_short: str | None = None
    model: str | None = None
    trace_id: str | None = None
    complete: bool = False  # the protocol's end was seen
    closed: bool = False  # nothing more will follow
    asides: list[Request] = field(default_factory=list)  # to send at once, while the stream stays open
    instead: Request | None = None  # the server did not understand; ask it this way

    def say(self, piece: Any, key: object) -> None:
        self.parts.setdefault(key, []).append(text_of(piece))

    def messages(self) -> list[str]:
        """The parts that hold any text."""
        return [text for pieces in self.parts.values() if (text := "".join(pieces))]

    def call(self, key: object) -> DraftCall:
        return self.decided.get(key) or self.calls.setdefault(key, DraftCall())

    def end(self) -> None:
        self.complete = self.closed = True


class Dialect(ABC):
    """One conversation in one protocol.

    Replies are read by plain indexing: a KeyError, TypeError or the like is reported as a reply of the
    wrong shape.
    """

    path: ClassVar[str] = ""
    keys: ClassVar[frozenset[str]] = frozenset()  # the target's keys that only some protocols take
    end_event: ClassVar[str] = ""
    concurrency: ClassVar[int | None] = None  # the default, where its servers are known to take few requests

    def __init__(self, config: "TargetConfig", row: Columns, system: str | None) -> None:
        self.config = config
        self.row = row
        self.system = system or config.system
        self.session: str | None = None

    @classmethod
    def default_path(cls, url: str) -> str:
        return cls.path

    @classmethod
    def key_headers(cls, api_key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {api_key}"}

    @classmethod
    def validate(cls, config: "TargetConfig") -> None:
        """Raise ValueError for a target that cannot work."""
        if not isinstance(config.body, dict | None):
            raise ValueError("`body` holds fields to add to each request, so it must be a mapping")

    @classmethod
    def reports(cls, config: "TargetConfig") -> set[str]:
        """Which of "tools" and "usage" its replies tell."""
        return {"tools", "usage"}

    @classmethod
    def sends_system(cls, config: "TargetConfig") -> bool:
        """Whether a dataset's system prompt reaches the agent."""
        return "system" in cls.keys

    @classmethod
    def row_columns(cls, config: "TargetConfig") -> set[str]:
        """The dataset columns that its requests read."""
        return set()

    def card_addresses(self, url: httpx.URL) -> Sequence[str]:
        """Where the agent may describe itself. The first card found is read before the first message."""
        return ()

    def read_card(self, url: httpx.URL, card: Any) -> None:
        raise NotImplementedError

    def decide(self, call: DraftCall, approval_id: str) -> bool:
        """Answer a request for approval: no, unless the target's `approve` names the tool."""
        approved = call.name in self.config.approve or "*" in self.config.approve
        call.approval, call.approval_id = "approved" if approved else "denied", approval_id
        return approved

    def post(self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Request:
        """A request of the fields that are set, and those of the target's `body`."""
        fields = {key: value for key, value in body.items() if value is not None}
        return Request(fields | (self.config.body or {}), headers=headers or {})

    @abstractmethod
    def ask(self, message: str) -> Request: ...

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        """The request that hands tool results and approvals to a waiting model."""
        message = f"protocol `{self.config.protocol}` takes no tool results; remove `tool_results`"
        raise TryFailed("eval_error", message, source="eval")

    def read_body(self, draft: Draft, body: str) -> None:
        """Fold a reply that is not a stream."""
        self.read_document(draft, parse_json(body))

    @abstractmethod
    def read_document(self, draft: Draft, document: Any) -> None: ...

    @abstractmethod
    def read_event(self, draft: Draft, event: Event) -> None: ...

    def finish(self, draft: Draft) -> None:  # noqa: B027 (optional)
        """Called with each whole reply, to keep what the next request needs."""

    def unended(self, draft: Draft) -> TryFailed:
        message = f"the stream closed before its end event ({self.end_event})"
        return TryFailed("bad_reply", message, "".join(draft.text or draft.messages()) or None, retryable=True)


class EventDialect(Dialect):
    """For a protocol whose stream is JSON events that each name their `type`."""

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == "[DONE]":
            draft.closed = draft.complete  # it follows the end event, and cannot stand for it
        elif event.data.strip():
            self._read_data(draft, event.json(), event.name)

    def read_document(self, draft: Draft, document: Any) -> None:
        """Where a protocol has no other form, a reply in JSON is the list of its events."""
        for data in document if isinstance(document, list) else [document]:
            self._read_data(draft, data, None)
        if not draft.complete:
            raise ValueError("it holds no end event")

    def _read_data(self, draft: Draft, data: Any, name: str | None) -> None:
        kind = text_of(data.get("type", name))
        if kind == "error" or (not kind and data.get("error")):
            raise agent_error(data.get("error") or data.get("errorText") or data)
        self.fold(draft, kind, data)

    @abstractmethod
    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        """Take in one event. Kinds that it does not know are passed over, since protocols grow."""


def agent_error(cause: Any) -> TryFailed:
    """An error that the agent reported inside a 200."""
    if isinstance(cause, dict) and isinstance(cause.get("message"), str) and not cause.get("data"):
        code = cause.get("code") or cause.get("type")
        cause = f"{cause['message']} ({code})" if code and code not in ("error", "RUN_ERROR") else cause["message"]
    return TryFailed("error_event", "the agent reported an error", as_text(cause), retryable=True)


def text_of(value: Any) -> str:
    """Text or null. Anything else must not pass for an empty reply."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{as_text(value)} is not text")
    return value or ""


def list_of(value: Any) -> list[Any]:
    """A list or null."""
    if value is not None and not isinstance(value, list):
        raise TypeError(f"{as_text(value)} is not a list")
    return value or []
