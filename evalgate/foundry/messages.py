"""Conversations and tool definitions in the form that Foundry's evaluators read."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalgate.base.records import ToolCall, Turn

Json = dict[str, Any]
_METHODS = ("get", "put", "post", "delete", "patch")


def said(role: str, text: str) -> Json:
    return {"role": role, "content": text if role == "system" else [{"type": "text", "text": text}]}


def call_parts(turn: Turn, number: int) -> Iterator[tuple[Json, ToolCall]]:
    for position, call in enumerate(turn.tool_calls or ()):
        call_id = call.id or f"call_{number}_{position}"
        arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
        yield {"type": "tool_call", "tool_call_id": call_id, "name": call.name, "arguments": arguments}, call


def trace(turn: Turn, number: int) -> Iterator[Json]:
    for part, call in call_parts(turn, number):
        yield {"role": "assistant", "content": [part]}
        if call.result is not None:
            result = {"type": "tool_result", "tool_result": call.result}
            yield {"role": "tool", "tool_call_id": part["tool_call_id"], "content": [result]}
    if turn.reply or not turn.tool_calls:
        yield said("assistant", turn.reply)


def tool_definitions(tools: Iterable[Any]) -> list[Any]:
    """From OpenAI's, Anthropic's and Foundry's forms. Of several with one name, the first counts."""
    by_name: dict[object, Any] = {}
    for tool in tools:
        for each in _definitions(tool) if isinstance(tool, dict) else [tool]:  # the service says what is wrong with it
            by_name.setdefault(each.get("name") if isinstance(each, dict) else len(by_name), each)
    return list(by_name.values())


def _definitions(tool: Json) -> Iterator[Json]:
    tool = tool.get("function") or tool
    if isinstance(api := tool.get("openapi"), dict):
        yield from _operations(api)
    elif tool.get("name") or tool.get("type") not in ("mcp", None):  # an MCP server lists its tools in a reply
        name = tool.get("name") or tool["type"].removesuffix("_preview")
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        own = {key: tool[key] for key in ("type", "functions") if key in tool}
        yield own | {"name": name, "description": tool.get("description") or "", "parameters": schema}


def _operations(api: Json) -> Iterator[Json]:
    paths = (api.get("spec") or {}).get("paths") or {}
    for operation in (path[method] for path in paths.values() for method in _METHODS if method in path):
        inputs = {each["name"]: each.get("schema", {}) for each in operation.get("parameters", ()) if "name" in each}
        yield {
            "name": f"{api.get('name')}_{operation.get('operationId')}",
            "description": operation.get("description") or operation.get("summary") or "",
            "parameters": {"type": "object", "properties": inputs},
        }
