"""What a protocol is: a builder of requests, and a fold of what comes back into a draft of the turn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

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

    def settle(self, result: Any) -> None:
        self.result, self.answered = result, True


@dataclass
class Draft:
    """One reply as it arrives."""

    text: list[str] = field(default_factory=list)
    parts: dict[object, list[str]] = field(default_factory=dict)  # where a reply is several messages, by their keys
    calls: dict[object, DraftCall] = field(default_factory=dict)  # by the protocol's own key
    usage: Usage | None = None
    context: Any = None
    cut_short: str | None = None
    model: str | None = None
    trace_id: str | None = None
    complete: bool = False  # the protocol's end was seen
    closed: bool = False  # nothing more will follow

    def say(self, piece: str, key: object) -> None:
        self.parts.setdefault(key, []).append(piece)

    def messages(self) -> list[str]:
        """The parts that hold any text."""
        return [text for pieces in self.parts.values() if (text := "".join(pieces))]

    def call(self, key: object) -> DraftCall:
        return self.calls.setdefault(key, DraftCall())

    def end(self) -> None:
        self.complete = self.closed = True


class Dialect(ABC):
    """One conversation in one protocol.

    Replies are read by plain indexing: a KeyError, TypeError or the like is reported as a reply of the
    wrong shape.
    """

    path: ClassVar[str] = ""
    keys: ClassVar[frozenset[str]] = frozenset()  # the target's keys that only some protocols take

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
        """Which of "tools" and "usage" its replies tell, and "turns" if it can carry several."""
        return {"tools", "usage", "turns"}

    @classmethod
    def row_columns(cls, config: "TargetConfig") -> set[str]:
        """The dataset columns that its requests read."""
        return set()

    def post(self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Request:
        """A request of the fields that are set, and those of the target's `body`."""
        fields = {key: value for key, value in body.items() if value is not None}
        return Request(fields | (self.config.body or {}), headers=headers or {})

    @abstractmethod
    def ask(self, message: str) -> Request: ...

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        """The request that hands tool results to a waiting model."""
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


def agent_error(cause: Any) -> TryFailed:
    """An error that the agent reported inside a 200."""
    if isinstance(cause, dict) and isinstance(cause.get("message"), str):
        code = cause.get("code") or cause.get("type")
        cause = f"{cause['message']} ({code})" if code and code != "error" else cause["message"]
    return TryFailed("error_event", "the agent reported an error", as_text(cause), retryable=True)


def usage_from(counts: Any) -> Usage | None:
    """Token counts under the names of either OpenAI API."""
    if not counts:
        return None
    read = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    written = counts.get("completion_tokens_details") or counts.get("output_tokens_details") or {}
    return Usage(
        input_tokens=counts.get("prompt_tokens", counts.get("input_tokens")),
        cached_tokens=read.get("cached_tokens"),
        output_tokens=counts.get("completion_tokens", counts.get("output_tokens")),
        reasoning_tokens=written.get("reasoning_tokens"),
    )
