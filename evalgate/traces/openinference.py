"""OpenInference's conventions, which spell a list as one attribute for each field of each item."""

from collections import defaultdict
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import StepKind
from evalgate.targets.content import content_text
from evalgate.targets.draft import finished_call
from evalgate.targets.langchain_messages import hosted_calls
from evalgate.traces.operations import HIDDEN, Message, Operation, decoded, result_in, tool_call, tool_result, usage_in

KIND = "openinference.span.kind"
_KINDS: dict[str, StepKind] = {"LLM": "model", "TOOL": "tool", "AGENT": "agent", "RETRIEVER": "retrieval"}
_USAGE = {
    "input_tokens": ["llm.token_count.prompt"],
    "output_tokens": ["llm.token_count.completion"],
    "cached_tokens": ["llm.token_count.prompt_details.cache_read"],
    "cache_write_tokens": ["llm.token_count.prompt_details.cache_write"],
    "reasoning_tokens": ["llm.token_count.completion_details.reasoning"],
}
_NO_RESPONSE_ID = "__fake_id__"  # which the Agents SDK gives every streamed Chat Completion


def read(operation: Operation, attributes: dict[str, Any]) -> None:
    """Fills in the operation. It raises as plain indexing does."""
    operation.kind = _KINDS.get(attributes[KIND].upper())
    if operation.kind == "model":
        _read_model_call(operation, attributes)
    elif operation.kind == "tool":
        _read_tool_call(operation, attributes)
    elif operation.kind == "retrieval":
        documents = _items(attributes, "retrieval.documents.")
        operation.documents = [{"id": one.get("document.id"), "text": one.get("document.content")} for one in documents]
    else:
        operation.outputs = _graph_messages(attributes.get("output.value"))


def _read_model_call(operation: Operation, attributes: dict[str, Any]) -> None:
    operation.name = as_text(attributes.get("llm.model_name") or operation.name)
    operation.usage = usage_in(attributes, _USAGE)
    outputs = [_message(fields) for fields in _items(attributes, "llm.output_messages.")]
    written = decoded(attributes.get("output.value"))
    if not outputs and (streamed := _streamed_response(written)):
        written = streamed
        outputs = [_message_in(streamed["output"])]
    responses = _responses(written)
    for response in responses:
        response_id = (response.get("response_metadata") or {}).get("id")
        if response_id and response_id != _NO_RESPONSE_ID:
            operation.response_id = as_text(response_id)
    # The attributes leave most hosted calls out.
    hosted = [finished_call(call) for response in responses for call in hosted_calls(response)]
    if hosted:
        hosted_ids = {call.id for call in hosted}
        for message in outputs:  # which list some of them as if the app had to answer
            message.calls = [call for call in message.calls if call.id not in hosted_ids]
        outputs.append(Message("assistant", hosted_calls=hosted))
    operation.outputs = outputs
    operation.inputs = [_message(fields) for fields in _items(attributes, "llm.input_messages.")]


def _streamed_response(written: Any) -> dict[str, Any] | None:
    """The Agents SDK gives a streamed Chat Completion only as a list of one response of the Responses API."""
    match written:
        case [{"object": "response", "output": list()} as response]:
            return dict(response)
    return None


def _message_in(items: list[Any]) -> Message:
    message = Message("assistant")
    for item in items:
        if item["type"] == "message":
            message.text += content_text(item["content"])
        elif item["type"] in ("function_call", "custom_tool_call"):
            message.calls.append(tool_call(item["name"], item.get("call_id"), item.get("arguments", item.get("input"))))
    return message


def _responses(response: Any) -> list[dict[str, Any]]:
    """The provider's or LangChain's own response, in the shape of LangChain's messages."""
    if not isinstance(response, dict):
        return []
    messages = [{"content": response.get("output") or response.get("content"), "response_metadata": response}]
    for generations in response.get("generations") or ():
        messages += [(generation.get("message") or {}).get("kwargs") or {} for generation in generations]
    return messages


def _read_tool_call(operation: Operation, attributes: dict[str, Any]) -> None:
    if "tool.name" not in attributes and operation.name.startswith("handoff"):  # the model's request names the tool
        operation.kind = "agent"
        operation.is_handoff = True
        return
    operation.name = attributes.get("tool.name") or operation.name
    result = result_in(attributes.get("output.value"))
    operation.call = tool_call(operation.name, attributes.get("tool.id"), attributes.get("input.value"), result)


def _message(fields: dict[str, Any]) -> Message:
    message = Message(fields.get("message.role") or "")
    text = _text(fields)
    if message.role in ("tool", "function") or "message.tool_call_id" in fields:
        message.results.append(tool_result(fields.get("message.name"), fields.get("message.tool_call_id"), text))
    elif text != HIDDEN:
        message.text = text
    for call in _items(fields, "message.tool_calls."):
        arguments = call.get("tool_call.function.arguments", "")
        message.calls.append(tool_call(call.get("tool_call.function.name"), call.get("tool_call.id"), arguments))
    if name := fields.get("message.function_call_name"):
        message.calls.append(tool_call(name, None, fields.get("message.function_call_arguments_json")))
    return message


def _text(fields: dict[str, Any]) -> str:
    if fields.get("message.content") is not None:
        return as_text(fields["message.content"])
    blocks = []
    for part in _items(fields, "message.contents."):
        if "message_content.text" in part:
            blocks.append({"type": part.get("message_content.type"), "text": part["message_content.text"]})
    return content_text(blocks)


def _graph_messages(written: Any) -> list[Message]:
    """Those in a LangGraph node's output, which still show a call whose own spans were lost."""
    if not isinstance(written, str) or '"tool_calls"' not in written:
        return []
    state = decoded(written)
    if not isinstance(state, dict) or not isinstance(state.get("messages"), list):
        return []
    messages = []
    for item in state["messages"]:
        if not isinstance(item, dict):
            continue
        calls = (item.get("data") or {}).get("tool_calls") or ()
        asked = [tool_call(call["name"], call.get("id"), call.get("args")) for call in calls]
        messages.append(Message(item.get("type") or item.get("role") or "", calls=asked))
    return messages


def _items(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that `prefix.0.*`, `prefix.1.*` and so on spell."""
    by_index: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, name = key.removeprefix(prefix).partition(".")
            by_index[int(index)][name] = value
    return [by_index[index] for index in sorted(by_index)]
