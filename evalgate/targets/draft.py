"""A reply as it arrives, piece by piece, and how its text, tool calls and finish reason are read."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.lists import list_in
from evalgate.base.records import FILTERED, ToolCall, Usage
from evalgate.net.messages import Request
from evalgate.targets.content import calls_in, is_agents_message

WAS_FILTERED = "A content filter blocked some messages or replies, so checks that only ban things pass on them."

_WHOLE_ENDINGS = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "finished"}
_WHOLE_ENDINGS |= {"tool_calls", "tool_call", "tool_use", "function_call", "stopped", "done", "success", "normal"}
_WHOLE_ENDINGS |= {"none", "null"}  # as if it gave no reason
_EARLY_ENDING = re.compile(
    r"length|max_\w*tokens|limit|exceed|context_window|too_many|filter|refus|language|unexpected"
    r"|abort|cancel|interrupt|timeout|pause|error|fail|malformed|invalid|incomplete|insufficient|repetition"
)
_FILTER_ENDING = re.compile(r"content_filter|safety|recitation|block|prohibit|spii|guardrail|jailbreak|armor")
_TOOL_ENDING = re.compile(r"(tool|function)[-_](call|use)", re.IGNORECASE)
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "tool_input", "toolInput")
_TOOL_NAME = re.compile(r"[^,;|\n(){}\[\]\"]+")


@dataclass
class DraftCall:
    """One tool call as it arrives."""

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
        """Gives the call its result."""
        self.result = result
        self.answered = True


@dataclass
class Draft:
    """One reply as it arrives."""

    text: list[str] = field(default_factory=list)
    parts: dict[object, list[str]] = field(default_factory=dict)  # where a reply is several messages, by their keys
    calls: dict[object, DraftCall] = field(default_factory=dict)  # by the protocol's own key
    decided: dict[object, DraftCall] = field(default_factory=dict)  # the last round's approvals, awaiting results
    partial_calls: dict[object, DraftCall] = field(default_factory=dict)  # they count only if the turn breaks off
    hints_at_calls: bool = False  # so a reply without any has not shown them
    lost_calls: bool = False  # there may have been others than these
    unread: Any = None  # the first thing in it that was not understood, and may have been the answer
    usage: Usage | None = None
    context: Any = None
    tools: dict[str, Any] = field(default_factory=dict)  # the server's own, by name
    cut_short: str | None = None
    unknown_ending: str | None = None
    warnings: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()
    model: str | None = None
    trace_id: str | None = None
    saw_end: bool = False  # the protocol's end marker
    closed: bool = False  # nothing more will follow
    side_requests: list[Request] = field(default_factory=list)  # to send at once, while the stream stays open
    next_request: Request | None = None  # this was no answer yet; ask this way
    pause_s: float = 0  # before that

    def say(self, piece: Any, key: object) -> None:
        """Adds a piece of text to the message with this key."""
        self.parts.setdefault(key, []).append(text_of(piece))

    def messages(self) -> list[str]:
        """The text of each part that holds any."""
        return ["".join(pieces) for pieces in self.parts.values() if any(pieces)]

    def pass_over(self, received: Any) -> None:
        """Notes what was not understood. Protocols grow, so it matters only if the reply has no text."""
        if self.unread is None:
            self.unread = received

    @property
    def may_hide_reply(self) -> bool:
        """Whether its text is empty for want of understanding, and not because the agent said nothing."""
        if self.unread is None or self.cut_short or "".join(self.text).strip():
            return False
        return all(call.answered for call in self.calls.values())  # otherwise it has yet to answer

    def call(self, key: object) -> DraftCall:
        """The call with this key, which is added if it is new."""
        return self.decided.get(key) or self.calls.setdefault(key, DraftCall())

    def stopped_by(self, reason: Any) -> None:
        """Takes in the finish reason, if there is one."""
        if not reason:
            return
        self.cut_short = None
        self.unknown_ending = None
        self.warnings = ()
        name = re.sub(r"\W", "_", text_of(reason), flags=re.ASCII).lower()
        if _FILTER_ENDING.search(name):
            self.cut_short = FILTERED
            self.warnings = (WAS_FILTERED,)
        elif _EARLY_ENDING.search(name):
            self.cut_short = reason
        elif name not in _WHOLE_ENDINGS:
            self.unknown_ending = reason
        if _TOOL_ENDING.match(reason) and not self.cut_short:
            self.hints_at_calls = True

    def retrieved(self, name: Any, text: Any) -> None:
        """Adds a document to the context, once."""
        documents = self.context or ()
        document = {"id": name, "text": text}
        if document not in documents and (name or text):
            self.context = [*documents, document]

    def filtered(self) -> None:
        """Ends the reply, since a content filter kept the message from the model, or the reply from us."""
        self.cut_short = FILTERED
        self.usage = self.usage or Usage(input_tokens=0, output_tokens=0)
        self.warnings = (WAS_FILTERED,)
        self.end()

    @property
    def hides_calls(self) -> bool:
        """Whether the agent may have made calls that this reply does not show."""
        return self.lost_calls or (self.hints_at_calls and not (self.calls or self.decided))

    def end(self) -> None:
        self.saw_end = self.closed = True


def text_of(value: Any) -> str:
    """The text, or "" for None. Anything else is a TypeError, so that it cannot pass for an empty reply."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{as_text(value)} is not text")
    return value or ""


def list_of(value: Any) -> list[Any]:
    """The list, or [] for None. Anything else is a TypeError."""
    if value is not None and not isinstance(value, list):
        raise TypeError(f"{as_text(value)} is not a list")
    return value or []


def whole_characters(text: str) -> str:
    """Joins surrogate pairs, since JavaScript servers can split an emoji between two events."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def finished_call(call: DraftCall) -> ToolCall:
    arguments = call.arguments
    if isinstance(arguments, str):
        arguments = whole_characters(arguments)
        with suppress(ValueError):  # arguments that are not JSON are the model's mistake, and stay text
            arguments = parse_json(arguments or "{}")
    was_never_sent = call.approval and not call.answered
    approval = "pending" if was_never_sent else call.approval
    return ToolCall(
        name=call.name,
        id=call.id,
        arguments=arguments,
        arguments_unknown=call.arguments_unknown,
        result=call.result,
        approval=approval,
    )


def reported_calls(report: Any) -> list[DraftCall]:
    """The calls that the agent made by itself: one or a list, as JSON in a text, or as names with commas between."""
    if isinstance(report, list):
        calls = []
        for item in report:
            calls += reported_calls(item)
        return calls
    if is_agents_message(report) and (calls_in(report) or "tool_calls" in report):  # its `name` is the agent's
        return reported_calls(calls_in(report))
    if not isinstance(report, str):
        return [_reported_call(report)]
    if report.lstrip().startswith(("[", "{")):
        return reported_calls(list_in(report) or parse_json(report))
    names = [name.strip() for name in report.split(",")]
    if not all(_TOOL_NAME.fullmatch(name) for name in names):
        raise ValueError(f"{report} is no tool's name")
    return [DraftCall(name, arguments={}, arguments_unknown=True, answered=True) for name in names]


def _reported_call(report: Any) -> DraftCall:
    function = report.get("function") or report
    name = function.get("tool") or function.get("toolName") or function.get("tool_name") or function["name"]
    call_id = report.get("id") or report.get("tool_call_id")
    if call_id:
        call_id = as_text(call_id)
    result = report.get("result", report.get("output"))
    for key in _ARGUMENT_KEYS:
        if key in function:
            return DraftCall(name, call_id, function[key], result, answered=True)
    return DraftCall(name, call_id, {}, result, answered=True, arguments_unknown=True)


def is_content_filter_error(body: str) -> bool:
    """Whether an error's body is that of Azure's content filter."""
    with suppress(ValueError, LookupError, TypeError):
        return bool(parse_json(body)["error"]["code"] == FILTERED)
    return False
