"""A LangChain agent's messages and state, as LangGraph's server and its AG-UI adapter pass them on."""

from collections.abc import Sequence
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.targets.content import reply_text
from evalgate.targets.draft import DraftCall, list_of

_TYPES = {"user": "human", "assistant": "ai", "AIMessageChunk": "ai"}  # by role, or by another type
_HOSTED_CALLS = ("server_tool_call", "server_tool_use", "mcp_tool_use")
_OWN_CALLS = ("tool_call", "invalid_tool_call", "function_call", "custom_tool_call")  # `tool_calls` lists these too
_ARGUMENT_KEYS = ("args", "arguments", "input", "action")


def with_type(message: Any) -> Any:
    """A message that has a `type`. Without the reducer `add_messages`, the state holds it as it was written."""
    if isinstance(message, list):
        message = {"role": message[0], "content": message[1]}
    kind = message.get("type", "chat")
    if kind == "chat":
        kind = message["role"]
    return message | {"type": _TYPES.get(kind, kind)}


def messages_in(state: Any) -> list[Any]:
    """The messages that have an id, under any key of a state. A sub-agent often keeps its own apart."""
    if not isinstance(state, dict):
        return []
    messages = []
    for value in state.values():
        if not isinstance(value, list):
            continue
        for item in value:
            if isinstance(item, dict) and item.get("id") and "content" in item and _is_of_a_run(item):
                messages.append(with_type(item))
    return messages


def _is_of_a_run(message: dict[str, Any]) -> bool:
    if message.get("type") == "tool":
        return "tool_call_id" in message
    return message.get("type", message.get("role")) in ("ai", "human", *_TYPES)


def hosted_calls(message: Any) -> list[DraftCall]:
    """The calls that the model's provider ran itself. They are content blocks, in its own form or in LangChain's."""
    blocks = list_of((message.get("additional_kwargs") or {}).get("tool_outputs"))
    if isinstance(message.get("content"), list):
        blocks = blocks + message["content"]
    calls: list[DraftCall] = []
    for block in blocks:
        if not isinstance(block, dict):
            continue
        if block.get("type") == "non_standard":
            block = block["value"]
        kind = block.get("type") or ""
        if kind in _HOSTED_CALLS or (kind.endswith("_call") and kind not in _OWN_CALLS):
            calls.append(_hosted_call(kind, block))
        elif kind == "executable_code":
            calls.append(DraftCall("code_execution", arguments={"code": block[kind]}, answered=True))
        elif answered_id := block.get("tool_use_id") or block.get("tool_call_id"):
            for call in calls:
                if call.id == answered_id:
                    call.settle(block.get("content", block.get("output")))
    return calls


def _hosted_call(kind: str, block: dict[str, Any]) -> DraftCall:
    # LangChain's own form calls every MCP tool `remote_mcp`.
    name = (block.get("extras") or {}).get("tool_name") or block.get("name") or kind.removesuffix("_call")
    call = DraftCall(name, block.get("id"), {}, arguments_unknown=True)
    for key in _ARGUMENT_KEYS:
        if key in block:
            call = DraftCall(name, block.get("id"), block[key])
            break
    call.settle(block.get("output") or block.get("results"))
    return call


def direct_answer(results: Sequence[Any], state: Any, earlier_state: Any) -> str:
    """The reply of a run that ends with tools' results: its structured response, or else those results."""
    structured = _structured_response(state)
    is_announced = any(as_text(result).startswith("Returning structured response") for result in results)
    if structured is not None and (is_announced or structured != _structured_response(earlier_state)):
        return as_text(structured)
    return "\n\n".join(reply_text(result) for result in results)


def _structured_response(state: Any) -> Any:
    if not isinstance(state, dict):
        return None
    return state.get("structured_response", state.get("structuredResponse"))
