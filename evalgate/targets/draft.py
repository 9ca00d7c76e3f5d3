"""A turn as it arrives, piece by piece."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import ToolCall, Usage
from evalgate.net.messages import Request
from evalgate.targets.endings import FILTERED, WAS_FILTERED, read_ending

_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "tool_input", "toolInput")
_TOOL_NAME = re.compile(r"[^,;|\n(){}\[\]\"]+")


@dataclass
class DraftCall:
    name: str = ""
    id: str | None = None
    arguments: Any = ""  # JSON text, which may arrive in pieces, or the parsed value
    arguments_unknown: bool = field(default=False, kw_only=True)
    result: Any = None
    answered: bool = False  # by the server or by the eval; otherwise the model is waiting
    approval: Literal["approved", "denied"] | None = None
    approval_id: str | None = None
    echo: dict[str, Any] = field(default_factory=dict)  # what else came with it, which the server wants back

    def settle(self, result: Any) -> None:
        self.result, self.answered = result, True


@dataclass
class Draft:
    """One reply as it arrives."""

    text: list[str] = field(default_factory=list)
    parts: dict[object, list[str]] = field(default_factory=dict)  # where a reply is several messages, by their keys
    calls: dict[object, DraftCall] = field(default_factory=dict)  # by the protocol's own key
    decided: dict[object, DraftCall] = field(default_factory=dict)  # the last round's approvals, awaiting results
    begun: dict[object, DraftCall] = field(default_factory=dict)  # they count only if the turn breaks off
    hints_at_calls: bool = False  # so a reply without any has not shown them
    lost_calls: bool = False  # there may have been others than these
    usage: Usage | None = None
    context: Any = None
    tools: dict[str, Any] = field(default_factory=dict)  # the server's own, by name
    cut_short: str | None = None
    warnings: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()
    model: str | None = None
    trace_id: str | None = None
    complete: bool = False  # the protocol's end was seen
    closed: bool = False  # nothing more will follow
    asides: list[Request] = field(default_factory=list)  # to send at once, while the stream stays open
    instead: Request | None = None  # this was no answer yet; ask this way
    pause_s: float = 0  # before that

    def say(self, piece: Any, key: object) -> None:
        self.parts.setdefault(key, []).append(text_of(piece))

    def messages(self) -> list[str]:
        """The parts that hold any text."""
        return [text for pieces in self.parts.values() if (text := "".join(pieces))]

    def call(self, key: object) -> DraftCall:
        return self.decided.get(key) or self.calls.setdefault(key, DraftCall())

    def stopped_by(self, reason: Any) -> None:
        if reason:
            self.cut_short, self.warnings = read_ending(text_of(reason))
            self.hints_at_calls |= bool(re.match(r"(tool|function)[-_](call|use)", reason, re.IGNORECASE))

    def retrieved(self, name: Any, text: Any) -> None:
        """Adds a document to the context, once."""
        if (document := {"id": name, "text": text}) not in (self.context or ()) and (name or text):
            self.context = [*(self.context or ()), document]

    def filtered(self) -> None:
        """A content filter kept the message from the model, or the reply from us."""
        self.cut_short, self.usage = FILTERED, self.usage or Usage(input_tokens=0, output_tokens=0)
        self.warnings = (WAS_FILTERED,)
        self.end()

    @property
    def hides_calls(self) -> bool:
        return self.lost_calls or (self.hints_at_calls and not (self.calls or self.decided))

    def end(self) -> None:
        self.complete = self.closed = True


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


def whole_characters(text: str) -> str:
    """JavaScript servers can split an emoji between two events."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def finished_call(call: DraftCall) -> ToolCall:
    arguments = call.arguments
    if isinstance(arguments, str):
        arguments = whole_characters(arguments)
        with suppress(ValueError):  # arguments that are not JSON are the model's mistake, and stay text
            arguments = parse_json(arguments or "{}")
    approval = "pending" if call.approval and not call.answered else call.approval  # decided, but never sent
    reported = {"arguments": arguments, "arguments_unknown": call.arguments_unknown, "result": call.result}
    return ToolCall(name=call.name, id=call.id, approval=approval, **reported)


def reported_calls(found: Any) -> list[DraftCall]:
    """The calls that the agent made by itself: one or a list, as JSON in a text, or as names with commas between."""
    if isinstance(found, list):
        return [call for each in found for call in reported_calls(each)]
    if not isinstance(found, str):
        return [_reported_call(found)]
    if found.lstrip().startswith(("[", "{")):
        return reported_calls(parse_json(found))
    names = [name.strip() for name in found.split(",")]
    if not all(map(_TOOL_NAME.fullmatch, names)):
        raise ValueError(f"{found} is no tool's name")
    return [DraftCall(name, arguments={}, arguments_unknown=True, answered=True) for name in names]


def _reported_call(call: Any) -> DraftCall:
    function = call.get("function") or call
    name = function.get("tool") or function.get("toolName") or function.get("tool_name") or function["name"]
    given = [function[key] for key in _ARGUMENT_KEYS if key in function]
    call_id = call.get("id") or call.get("tool_call_id")
    result, arguments = call.get("result", call.get("output")), given[0] if given else {}
    return DraftCall(name, call_id and as_text(call_id), arguments, result, True, arguments_unknown=not given)
