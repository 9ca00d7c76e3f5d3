"""What a span says, in terms that no convention owns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import StepKind, ToolCall, Usage
from evalgate.targets.draft import DraftCall, finished_call
from evalgate.targets.usage import usage_from

HIDDEN = "__REDACTED__"  # what OpenInference writes for content that it is told to hide


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)  # that it asks for
    hosted_calls: list[ToolCall] = field(default_factory=list)  # that the model's provider ran itself
    results: list[ToolCall] = field(default_factory=list)  # of earlier calls, each with an id or a name

    @property
    def is_from_user(self) -> bool:
        """Some frameworks send a tool's result in the user's role."""
        return self.role in ("user", "human") and not self.results


@dataclass(slots=True)
class Operation:
    """One span. `kind` is None for one that only holds others, or that has nothing to do with the agent."""

    id: str
    parent_id: str
    scope: str
    start_ns: int
    end_ns: int
    error: str | None
    name: str
    kind: StepKind | None = None
    is_damaged: bool = False  # it lost attributes, or has some that cannot be read
    inputs: Sequence[Message] = ()
    outputs: Sequence[Message] = ()
    has_response: bool = False  # a model's span tells of one, even if not of its content
    usage: Usage | None = None
    response_id: str | None = None
    call: ToolCall | None = None  # a tool's
    documents: list[dict[str, Any]] | None = None  # a retrieval's
    is_handoff: bool = False
    missing_packages: Sequence[str] = ()  # the instrumentors that a function's host did not find
    has_untraced_run: bool = False  # by a function's host, an agent ran with its tracing turned off
    is_probe: bool = False  # a GET or HEAD request that begins its trace, as a health check does

    @property
    def requests(self) -> list[ToolCall]:
        return [call for message in self.outputs for call in message.calls]

    @property
    def hosted_calls(self) -> list[ToolCall]:
        return [call for message in self.outputs for call in message.hosted_calls]

    @property
    def is_evidence(self) -> bool:
        """Whether it shows a call of any kind, and does not only hold others."""
        return self.kind not in (None, "agent") or bool(self.requests)

    @property
    def text(self) -> str:
        return "".join(message.text for message in self.outputs)


def tool_call(name: Any, call_id: Any, arguments: Any, result: Any = None) -> ToolCall:
    """Raises ValueError if it has no name that a ban could match."""
    if not isinstance(name, str) or name in ("", HIDDEN):
        raise ValueError("a tool call has no name")
    is_unknown = arguments is None or arguments == HIDDEN
    if is_unknown:
        arguments = {}
    return finished_call(DraftCall(name, _text_or_none(call_id), arguments, result, arguments_unknown=is_unknown))


def tool_result(name: Any, call_id: Any, result: Any) -> ToolCall:
    if result == HIDDEN:
        result = None
    return ToolCall(name=as_text(name or ""), id=_text_or_none(call_id), result=result, arguments_unknown=True)


def _text_or_none(value: Any) -> str | None:
    return as_text(value) if value else None


def decoded(value: Any) -> Any:
    """An attribute holds a structure either as such or as JSON text. Other text stays as it is."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError):
            return parse_json(value)
    return value


def result_in(written: Any) -> Any:
    """A tool span's result, without the message that LangChain's instrumentors leave around it."""
    if written == HIDDEN:
        return None
    result = decoded(written)
    if isinstance(result, dict):
        if result.get("type") == "tool" and isinstance(result.get("data"), dict):
            return result["data"].get("content")
        output = result.get("output")
        if isinstance(output, dict) and "lc" in output and isinstance(output.get("kwargs"), dict):
            return output["kwargs"].get("content")
    return result


def usage_in(attributes: dict[str, Any], names: dict[str, list[str]]) -> Usage | None:
    """`names` has the attributes that may hold each count. Counts that cannot be read are unknown."""
    counts = {}
    try:
        for count, keys in names.items():
            for key in keys:
                if key in attributes:
                    value = attributes[key]
                    counts[count] = int(value) if isinstance(value, str) else value
                    break
        return usage_from(counts)
    except (TypeError, ValueError):
        return None
