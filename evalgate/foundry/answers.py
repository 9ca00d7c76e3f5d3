"""Reads the agent's answer out of a cloud run's output item, wherever the service put it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import ToolCall, Turn, Usage
from evalgate.foundry.batches import Json
from evalgate.foundry.catalog import is_number
from evalgate.foundry.problems import problem_of
from evalgate.targets.config import TargetConfig
from evalgate.targets.draft import DraftCall, finished_call
from evalgate.targets.endings import FILTERED, WAS_FILTERED, read_ending
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.usage import cost_of, usage_from

_FILTER_CODE = re.compile(rf"""code\\?["']?: *\\?["']?{FILTERED}\b""")
_TEXT_PARTS = ("text", "output_text", "refusal")


def refuse_if_crashed(item: Json) -> None:
    """An agent that crashed leaves an empty answer, which evaluators may well have passed."""
    if problem := problem_of(item):
        message = "Foundry could not complete this row" + (f". {problem.advice}" if problem.advice else "")
        raise TryFailed("error_event", message, problem.quoted(private=False), retryable=True)


def turn_in(item: Json, message: str, config: TargetConfig) -> Turn:
    """Raises TryFailed if the item holds no answer of this target's."""
    if (problem := problem_of(item)) and (FILTERED in problem.codes or _FILTER_CODE.search(problem.said)):
        nothing = Usage(input_tokens=0, output_tokens=0)
        return Turn(message=message, tool_calls=(), cut_short=FILTERED, usage=nothing, warnings=(WAS_FILTERED,))
    refuse_if_crashed(item)
    try:
        return _turn(item.get("datasource_item") or {}, item.get("sample") or {}, message, config)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise TryFailed("bad_reply", "Foundry's row is not of a known form", as_text(item.get("sample"))) from None


def _turn(echo: Json, sample: Json, message: str, config: TargetConfig) -> Turn:
    if config.agent and AgentName.parse(config.agent).is_other_version(echo.get("agent_version")):
        raise TryFailed("bad_reply", f"another version than {config.agent} answered", str(echo["agent_version"]))
    traces = [echo.get("sample.output_items"), sample.get("output_items")]
    places = [echo.get("sample.output_text"), sample.get("output"), *traces, sample.get("output_text")]
    listed = [echo.get("sample.tool_calls"), sample.get("tool_calls")]
    outputs = [_Output.of(place) for place in places]
    texts = [each.texts[-1] for each in outputs if each.texts]
    found = (each.calls for each in (*map(_Output.of, [*traces, *listed]), *outputs))
    calls = tuple(next(filter(None, found), {}).values())
    if not (texts or calls):
        raise TryFailed("bad_reply", "Foundry's row holds no answer", retryable=True)
    tells_calls = calls or not config.agent or any(place is not None for place in (*traces, *listed))
    usage, milliseconds = usage_from(sample.get("usage")), sample.get("latency_ms")
    cut_short, warnings = read_ending(sample.get("finish_reason"))
    return Turn(
        message=message,
        reply=next(filter(None, texts), ""),
        tool_calls=calls if tells_calls else None,
        cut_short=cut_short,
        warnings=warnings,
        usage=usage,
        cost_usd=cost_of(usage, config.price),
        latency_s=milliseconds / 1000 if milliseconds and is_number(milliseconds) else None,
        model=sample.get("model") or None,
        session=echo.get("response_id"),
        trace_id=echo.get("trace_id"),
    )


@dataclass
class _Output:
    """A fold of messages in any of three shapes: the evaluators', the Responses API's and chat's."""

    texts: list[str] = field(default_factory=list)  # the assistant's, one a message
    calls: dict[object, ToolCall] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any) -> "_Output":
        output = cls()
        output._read(value, None)
        return output

    def _read(self, value: Any, call_id: str | None) -> None:
        entries = list(_entries(value))
        if pieces := [text for entry in entries if (text := _text(entry)) is not None]:
            self.texts.append("".join(pieces))
        for entry in entries:
            if "role" in entry or entry.get("type") == "message":
                self._message(entry)
            elif _text(entry) is None:
                self._tool(entry, call_id)

    def _message(self, message: Json) -> None:
        role, content = message.get("role", "assistant"), message.get("content")
        if role == "assistant":
            self._read(content, None)
            self._read(message.get("tool_calls"), None)
        elif role == "tool":
            for entry in _entries(content):
                plain = {"type": "tool_result", "output": _text(entry)}
                self._tool(entry if _text(entry) is None else plain, message.get("tool_call_id"))

    def _tool(self, entry: Json, call_id: str | None) -> None:
        kind = entry.get("type") or "function"
        key = entry.get("tool_call_id") or entry.get("call_id") or call_id or entry.get("id")
        if kind == "tool_result" or kind.endswith("_call_output"):
            if key in self.calls:
                result = entry.get(kind, entry.get("output"))  # evaluators' form keeps it under its own type
                self.calls[key] = self.calls[key].model_copy(update={"result": result})
        elif kind == "function" or kind.endswith("_call"):
            call = entry.get("function") or entry
            name = call.get("name") or kind.removesuffix("_call")
            arguments = call.get("arguments", {"queries": call["queries"]} if "queries" in call else {})
            draft = DraftCall(name, key, arguments, call.get("output", call.get("results")))
            self.calls[key or len(self.calls)] = finished_call(draft)


def _entries(value: Any) -> Iterator[Json]:
    """Messages and their parts. A string is text, unless it is the JSON of such entries."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            parsed = parse_json(value)
            if parsed and all(map(_is_entry, parsed if isinstance(parsed, list) else [parsed])):
                value = parsed
    for entry in value if isinstance(value, list) else () if value is None else [value]:
        yield entry if isinstance(entry, dict) else {"type": "text", "text": as_text(entry)}


def _is_entry(value: Any) -> bool:
    """Strictly, so that an agent's own JSON stays its answer."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return (
        (value.get("role") in ("assistant", "user", "tool", "system") and "content" in value)
        or (kind in _TEXT_PARTS and isinstance(value.get("text"), str))
        or (kind in ("tool_call", "function_call") and "name" in value)
        or kind in ("tool_result", "function_call_output", "openapi_call_output")
    )


def _text(entry: Json) -> str | None:
    is_text = "role" not in entry and entry.get("type", "text" if "text" in entry else None) in _TEXT_PARTS
    return str(entry.get("text", entry.get("refusal", ""))) if is_text else None
