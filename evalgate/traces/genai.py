"""OpenTelemetry's own conventions for generative AI: the `gen_ai.*` attributes."""

from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import StepKind
from evalgate.targets.content import content_text
from evalgate.targets.draft import list_of
from evalgate.traces.operations import Message, Operation, decoded, result_in, tool_call, tool_result, usage_in

OPERATION = "gen_ai.operation.name"
_KINDS: dict[str, StepKind] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "agent_handoff": "agent",
    "retrieval": "retrieval",
    "vector_db_retrieve": "retrieval",
}
_ADK_SUMMARY = "(merged tools)"  # one more span, beside those of calls that ran in parallel
_USAGE = {
    "input_tokens": ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
    "output_tokens": ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
    "cached_tokens": ["gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"],
    "cache_write_tokens": ["gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens"],
    "reasoning_tokens": ["gen_ai.usage.reasoning.output_tokens"],
}


def read(operation: Operation, attributes: dict[str, Any]) -> None:
    """Fills in the operation. It raises as plain indexing does."""
    operation.kind = _KINDS.get(attributes[OPERATION])
    if operation.kind == "model":
        _read_model_call(operation, attributes)
    elif operation.kind == "tool":
        _read_tool_call(operation, attributes)
    elif operation.kind == "retrieval":
        operation.documents = _documents(attributes)
    elif operation.kind == "agent":
        operation.name = as_text(attributes.get("gen_ai.agent.name") or operation.name)
        operation.is_handoff = attributes[OPERATION] == "agent_handoff"
        operation.outputs = _messages(
            attributes.get("pydantic_ai.all_messages") or attributes.get("gen_ai.output.messages")
        )


def _read_model_call(operation: Operation, attributes: dict[str, Any]) -> None:
    model = attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")
    operation.name = as_text(model or operation.name)
    operation.usage = usage_in(attributes, _USAGE)
    if response_id := attributes.get("gen_ai.response.id"):
        operation.response_id = as_text(response_id)
    operation.outputs = _messages(attributes.get("gen_ai.output.messages"))
    for message in operation.outputs:  # the AI SDK marks a hosted call only by the result beside it
        results = {result.id: result.result for result in message.results}
        for call in [call for call in message.calls if call.id in results]:
            message.calls.remove(call)
            message.hosted_calls.append(call.model_copy(update={"result": results[call.id]}))
    operation.inputs = _messages(attributes.get("gen_ai.input.messages"))


def _read_tool_call(operation: Operation, attributes: dict[str, Any]) -> None:
    operation.name = attributes.get("gen_ai.tool.name") or operation.name.removeprefix("execute_tool ")
    if operation.name == _ADK_SUMMARY:
        operation.kind = None
        return
    arguments = decoded(attributes.get("gen_ai.tool.call.arguments"))
    if isinstance(arguments, dict) and "input_str" in arguments:  # OpenLLMetry's
        arguments = arguments.get("inputs")
    result = result_in(attributes.get("gen_ai.tool.call.result"))
    operation.call = tool_call(operation.name, attributes.get("gen_ai.tool.call.id"), arguments, result)


def _messages(written: Any) -> list[Message]:
    return [_message(message) for message in list_of(decoded(written))]


def _message(written: Any) -> Message:
    message = Message(written["role"])
    for part in list_of(written["parts"]):
        kind = part["type"]
        if kind == "tool_call":
            message.calls.append(tool_call(part["name"], part.get("id"), part.get("arguments") or {}))
        elif kind == "tool_call_response":
            result = part.get("response", part.get("result"))
            message.results.append(tool_result(part.get("name"), part.get("id"), result))
        elif kind == "server_tool_call":
            message.hosted_calls.append(tool_call(part["name"], part.get("id"), _hosted_arguments(part)))
        elif kind in ("text", "refusal"):
            message.text += content_text([part])
    return message


def _hosted_arguments(part: dict[str, Any]) -> Any:
    details = part.get("server_tool_call") or {}
    return details.get("arguments", details.get("action"))


def _documents(attributes: dict[str, Any]) -> list[dict[str, Any]] | None:
    written = decoded(attributes.get("gen_ai.retrieval.documents") or attributes.get("gen_ai.task.output"))
    if isinstance(written, dict):  # OpenLLMetry's
        written = written["documents"]
    if written is None:
        return None
    documents = []
    for document in list_of(written):
        text = document.get("content") or document.get("text") or document.get("page_content")
        documents.append({"id": document.get("id"), "text": text})
    return documents
