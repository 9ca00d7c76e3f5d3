"""Reads the agent's answer out of a cloud run's output item, wherever the service put it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import FILTERED, ToolCall, Turn, Usage
from evalgate.base.text import joined
from evalgate.foundry.batches import Json
from evalgate.foundry.catalog import is_number
from evalgate.foundry.failures import failure_of
from evalgate.targets.config import TargetConfig
from evalgate.targets.content import content_text, is_content, role_of
from evalgate.targets.draft import WAS_FILTERED, Draft, DraftCall, finished_call
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.usage import cost_of, usage_from

_FILTER_CODE = re.compile(rf"""code\\?["']?: *\\?["']?{FILTERED}\b""")
_RESULTS = ("tool_result", "function_call_output", "openapi_call_output")


def refuse_if_crashed(item: Json) -> None:
    """An agent that crashed leaves an empty answer, which evaluators may well have passed."""
    if failure := failure_of(item):
        message = joined(". ", "Foundry could not complete this row", failure.advice)
        raise AttemptFailed("error_event", message, failure.quoted(private=False), retryable=True)


def turn_in(item: Json, message: str, config: TargetConfig) -> Turn:
    """Raises AttemptFailed if the item holds no answer of this target's."""
    failure = failure_of(item)
    if failure and (FILTERED in failure.codes or _FILTER_CODE.search(failure.message)):
        no_usage = Usage(input_tokens=0, output_tokens=0)
        return Turn(message=message, tool_calls=(), cut_short=FILTERED, usage=no_usage, warnings=(WAS_FILTERED,))
    refuse_if_crashed(item)
    try:
        return _read_turn(item.get("datasource_item") or {}, item.get("sample") or {}, message, config)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise AttemptFailed("bad_reply", "Foundry's row is not of a known form", as_text(item.get("sample"))) from None


def _read_turn(echo: Json, sample: Json, message: str, config: TargetConfig) -> Turn:
    """`echo` is the row that was sent, as Foundry gives it back with columns of its own."""
    if config.agent and AgentName.parse(config.agent).is_other_version(echo.get("agent_version")):
        raise AttemptFailed("bad_reply", f"another version than {config.agent} answered", str(echo["agent_version"]))

    traces = [echo.get("sample.output_items"), sample.get("output_items")]
    text_places = [echo.get("sample.output_text"), sample.get("output"), *traces, sample.get("output_text")]
    call_places = [*traces, echo.get("sample.tool_calls"), sample.get("tool_calls")]
    text_outputs = [_Output.of(place) for place in text_places]
    call_outputs = [_Output.of(place) for place in call_places]
    reply = _first_reply(text_outputs)
    calls = _first_calls([*call_outputs, *text_outputs])
    if reply is None and not calls:
        raise AttemptFailed("bad_reply", "Foundry's row holds no answer", retryable=True)

    # A model has no tools in a cloud run. An agent's calls are unknown if the row has no place for them.
    calls_are_unknown = not calls and config.agent and all(place is None for place in call_places)
    tool_calls = None if calls_are_unknown else calls
    usage = usage_from(sample.get("usage"))
    latency_ms = sample.get("latency_ms")
    latency_s = None
    if latency_ms and is_number(latency_ms):
        latency_s = latency_ms / 1000
    ending = Draft()
    ending.stopped_by(sample.get("finish_reason"))
    return Turn(
        message=message,
        reply=reply or "",
        reply_unread=not reply and any(output.has_unread for output in text_outputs),
        tool_calls=tool_calls,
        cut_short=ending.cut_short,
        unknown_ending=ending.unknown_ending,
        warnings=ending.warnings,
        usage=usage,
        cost_usd=cost_of(usage, config.price),
        latency_s=latency_s,
        model=sample.get("model") or None,
        session=echo.get("response_id"),
        trace_id=echo.get("trace_id"),
    )


@dataclass
class _Output:
    """The texts and tool calls in messages of any of three shapes: the evaluators', the Responses API's and chat's."""

    texts: list[str] = field(default_factory=list)  # the assistant's, one a message
    calls: dict[object, ToolCall] = field(default_factory=dict)
    has_unread: bool = False

    @classmethod
    def of(cls, value: Any) -> "_Output":
        output = cls()
        output._read(value)
        return output

    def _read(self, value: Any) -> None:
        entries = list(_entries(value))
        if blocks := [entry for entry in entries if _is_text(entry)]:
            self.texts.append(content_text(blocks))
        for entry in entries:
            if _is_message(entry):
                self._read_message(entry)
            elif "type" in entry and role_of(entry) == "unknown":
                self.has_unread = True
            elif not _is_text(entry):
                self._read_tool_entry(entry, None)

    def _read_message(self, message: Json) -> None:
        role = message.get("role", "assistant")
        if role == "assistant":
            self._read(message.get("content"))
            self._read(message.get("tool_calls"))
        elif role == "tool":
            call_id = message.get("tool_call_id")
            for entry in _entries(message.get("content")):
                if _is_text(entry):
                    self._read_tool_entry({"type": "tool_result", "output": content_text([entry])}, call_id)
                else:
                    self._read_tool_entry(entry, call_id)

    def _read_tool_entry(self, entry: Json, call_id: str | None) -> None:
        kind = entry.get("type") or "function"
        key = entry.get("tool_call_id") or entry.get("call_id") or call_id or entry.get("id")
        if kind == "tool_result" or kind.endswith("_call_output"):
            if key in self.calls:
                result = entry.get(kind, entry.get("output"))  # evaluators' form keeps it under its own type
                self.calls[key] = self.calls[key].model_copy(update={"result": result})
        elif kind == "function" or kind.endswith("_call"):
            call = entry.get("function") or entry
            name = call.get("name") or kind.removesuffix("_call")
            arguments = call.get("arguments", {})
            if "arguments" not in call and "queries" in call:
                arguments = {"queries": call["queries"]}
            draft = DraftCall(name, key, arguments, call.get("output", call.get("results")))
            self.calls[key or len(self.calls)] = finished_call(draft)


def _first_reply(outputs: Sequence[_Output]) -> str | None:
    """The last message of the first output in which that is not empty. None if no output has any text."""
    last_texts = [output.texts[-1] for output in outputs if output.texts]
    if not last_texts:
        return None
    return next((text for text in last_texts if text), "")


def _first_calls(outputs: Sequence[_Output]) -> tuple[ToolCall, ...]:
    """The calls of the first output that has any."""
    for output in outputs:
        if output.calls:
            return tuple(output.calls.values())
    return ()


def _entries(value: Any) -> Iterator[Json]:
    """The messages, or the parts of one, in a value. A string is text, unless it is the JSON of such entries."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            parsed = parse_json(value)
            if parsed and all(_is_entry(entry) for entry in _as_list(parsed)):
                value = parsed
    for entry in _as_list(value):
        if isinstance(entry, dict):
            yield entry
        else:
            yield {"type": "text", "text": as_text(entry)}


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]


def _is_entry(value: Any) -> bool:
    """Whether this is a message or a part of one. The test is strict, so that an agent's own JSON stays its answer."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return is_content([value]) or kind in _RESULTS or (kind in ("tool_call", "function_call") and "name" in value)


def _is_message(entry: Json) -> bool:
    return "role" in entry or entry.get("type") == "message"


def _is_text(entry: Json) -> bool:
    return not _is_message(entry) and role_of(entry) == "text"
