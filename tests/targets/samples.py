"""One turn in each protocol, streamed and whole: a call of `refund`, and a reply that is hard to carry."""

import json
from dataclasses import dataclass, field

from tests.fakes.agent import delta
from tests.fakes.server import sse

PIECES = ("Café\u2028ok 🙂\n\n", 'data: "42"')
REPLY = "".join(PIECES)
ARGUMENTS = {"order": 42}
HALVES = ('{"ord', 'er": 42}')


@dataclass
class Sample:
    target: dict
    events: list
    document: object
    error: object  # the event by which it says "out of coffee"
    end: int = -1  # the place of the end event
    usage: tuple | None = None  # input, cached and output tokens
    calls: list | None = field(default_factory=lambda: [("refund", ARGUMENTS)])

    @property
    def frames(self):
        return list(sse(self.events).body)


def named(*events):
    return [(event["type"], event) for event in events]


def chat_call(arguments, index=0, call_id=None, name=None):
    start = {"id": call_id, "type": "function"} if call_id else {}
    return {"index": index, **start, "function": {**({"name": name} if name else {}), "arguments": arguments}}


def openai_chat():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}
    chunks = [
        delta(PIECES[0], role="assistant"),
        delta(PIECES[1]),
        delta(tool_calls=[chat_call(HALVES[0], call_id="c1", name="refund")]),
        delta(tool_calls=[chat_call(HALVES[1])]),
        delta(finish_reason="tool_calls"),
        {"choices": [], "usage": usage},
    ]
    message = {"role": "assistant", "content": REPLY, "tool_calls": [chat_call("".join(HALVES), 0, "c1", "refund")]}
    return Sample(
        {"protocol": "openai-chat"},
        [*(chunk | {"object": "chat.completion.chunk", "model": "m"} for chunk in chunks), "[DONE]"],
        {"model": "m", "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}], "usage": usage},
        {"error": {"message": "out of coffee", "type": "server_error"}},
        end=4,
        usage=(10, 4, 5),
    )


def message_item(text, key="m1"):
    return {"type": "message", "id": key, "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def call_item(name="refund", call_id="c1"):
    return {"type": "function_call", "id": "f1", "call_id": call_id, "name": name, "arguments": "".join(HALVES)}


def item_done(item, index=0):
    return {"type": "response.output_item.done", "output_index": index, "item": item}


def text_delta(text, key="m1"):
    return {"type": "response.output_text.delta", "item_id": key, "output_index": 0, "content_index": 0, "delta": text}


def openai_responses():
    usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}
    output = [message_item(REPLY), call_item()]
    response = {"id": "r1", "status": "completed", "model": "m", "output": output, "usage": usage}
    place = {"output_index": 0, "content_index": 0}
    events = named(
        {"type": "response.created", "response": {"id": "r1", "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": output[0] | {"content": []}},
        {"type": "response.content_part.added", **place, "part": {"type": "output_text", "text": ""}},
        *map(text_delta, PIECES),
        item_done(output[0]),
        item_done(output[1], 1),
        {"type": "response.completed", "response": response},
    )
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "out of coffee"}}}
    return Sample({"protocol": "openai-responses"}, events, response, failed, usage=(10, 4, 5))


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def anthropic():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 1, "output_tokens": 1}
    message = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    use = {"type": "tool_use", "id": "c1", "name": "refund", "input": {}}
    events = named(
        {"type": "message_start", "message": message},
        {"type": "ping"},
        *block(0, {"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in PIECES)),
        *block(1, use, *({"type": "input_json_delta", "partial_json": half} for half in HALVES)),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )
    content = [{"type": "text", "text": REPLY}, use | {"input": ARGUMENTS}]
    return Sample(
        {"protocol": "anthropic"},
        events,
        message | {"content": content, "stop_reason": "tool_use", "usage": usage | {"output_tokens": 5}},
        ("error", {"type": "error", "error": {"type": "overloaded_error", "message": "out of coffee"}}),
        usage=(10, 4, 5),
    )


def appkit():
    result = {"type": "function_call_output", "id": "o1", "call_id": "c1", "output": "done"}
    events = named(
        {"type": "appkit.metadata", "data": {"threadId": "t1"}},
        item_done(message_item("One moment.", "m0")),
        {"type": "response.output_item.added", "item": call_item()},
        item_done(call_item()),
        item_done(result),
        *map(text_delta, PIECES),
        item_done(message_item(REPLY)),
        {"type": "appkit.metadata", "data": {"mlflowTraceId": "tr-1"}},
        {"type": "response.completed", "response": {}},
    )
    document = {"status": "completed", "thread_id": "t1", "output": [call_item(), result, message_item(REPLY)]}
    return Sample({"protocol": "appkit"}, events, document, ("error", {"type": "error", "error": "out of coffee"}))


def ai_sdk():
    metadata = {"totalUsage": {"inputTokens": 10, "cachedInputTokens": 4, "outputTokens": 5}}
    events = [
        {"type": "start", "messageId": "m1"},
        {"type": "start-step"},
        {"type": "tool-input-start", "toolCallId": "c1", "toolName": "refund"},
        {"type": "tool-input-available", "toolCallId": "c1", "toolName": "refund", "input": ARGUMENTS},
        {"type": "tool-output-available", "toolCallId": "c1", "output": "done"},
        {"type": "text-start", "id": "0"},
        *({"type": "text-delta", "id": "0", "delta": piece} for piece in PIECES),
        {"type": "text-end", "id": "0"},
        {"type": "finish", "finishReason": "stop", "messageMetadata": metadata},
        "[DONE]",
    ]
    call = {
        "type": "tool-refund",
        "toolCallId": "c1",
        "state": "output-available",
        "input": ARGUMENTS,
        "output": "done",
    }
    return Sample(
        {"protocol": "ai-sdk", "usage": "$.totalUsage"},
        events,
        {"role": "assistant", "parts": [call, {"type": "text", "text": REPLY}], "metadata": metadata},
        {"type": "error", "errorText": "out of coffee"},
        end=-2,
        usage=(10, 4, 5),
    )


def ag_ui():
    events = [
        {"type": "RUN_STARTED", "threadId": "t1", "runId": "r1"},
        {"type": "TOOL_CALL_START", "toolCallId": "c1", "toolCallName": "refund", "parentMessageId": "m0"},
        *({"type": "TOOL_CALL_ARGS", "toolCallId": "c1", "delta": half} for half in HALVES),
        {"type": "TOOL_CALL_END", "toolCallId": "c1"},
        {"type": "TOOL_CALL_RESULT", "messageId": "o1", "toolCallId": "c1", "content": "done"},
        {"type": "TEXT_MESSAGE_START", "messageId": "m1", "role": "assistant"},
        *({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m1", "delta": piece} for piece in PIECES),
        {"type": "TEXT_MESSAGE_END", "messageId": "m1"},
        {"type": "RUN_FINISHED", "usage": [{"inputTokens": 10, "cachedInputTokens": 4, "outputTokens": 5}]},
    ]
    error = {"type": "RUN_ERROR", "message": "out of coffee"}
    return Sample({"protocol": "ag-ui"}, events, events, error, usage=(10, 4, 5))


def rpc(result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


def a2a(version):
    def shaped(kind, wrapper, **fields):
        fields["contextId"] = "x1"
        return rpc(fields | {"kind": kind} if version == "0.3" else {wrapper: fields})

    def status(state):
        return {"state": state if version == "0.3" else f"TASK_STATE_{state.upper()}"}

    artifacts = [{"artifactId": "a1", "parts": [{"text": text}]} for text in (*PIECES, REPLY)]
    events = [
        shaped("task", "task", id="k1", status=status("submitted")),
        shaped("artifact-update", "artifactUpdate", taskId="k1", artifact=artifacts[0]),
        shaped("artifact-update", "artifactUpdate", taskId="k1", artifact=artifacts[1], append=True),
        shaped("status-update", "statusUpdate", taskId="k1", status=status("completed")),
    ]
    document = shaped("task", "task", id="k1", status=status("completed"), artifacts=artifacts[2:])
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "out of coffee"}}
    return Sample({"protocol": "a2a"}, events, document, error, calls=None)


def http():
    rest = {"tools": [{"name": "refund", "args": ARGUMENTS}], "used": {"input_tokens": 10, "output_tokens": 5}}
    return Sample(
        {"protocol": "http", "reply": "text", "tool_calls": "tools", "usage": "used", "session": "id", "done": "end"},
        [{"id": "s1"}, *({"text": piece} for piece in PIECES), ("end", rest | {"type": "end"})],
        {"id": "s1", "text": REPLY} | rest,
        {"error": "out of coffee"},
        usage=(10, None, 5),
    )


def langgraph():
    usage = {"input_tokens": 5, "output_tokens": 2, "input_token_details": {"cache_read": 2}}
    calling = {"content": "", "tool_calls": [{"name": "refund", "args": ARGUMENTS, "id": "c1"}]}
    messages = [
        {"type": "human", "content": "hi"},
        {"type": "ai", "usage_metadata": usage} | calling,
        {"type": "tool", "tool_call_id": "c1", "content": "done"},
        {"type": "ai", "usage_metadata": usage, "content": [{"type": "text", "text": piece} for piece in PIECES]},
    ]
    return Sample(
        {"protocol": "langgraph", "agent": "support"},
        [("metadata", {"run_id": "r1"}), ("values", {"messages": messages[:1]}), ("values", {"messages": messages})],
        {"messages": messages},
        ("error", {"error": "RuntimeError", "message": "out of coffee"}),
        usage=(10, 4, 4),
    )


def adk():
    def event(role, *parts, **fields):
        return {"content": {"role": role, "parts": list(parts)}, **fields}

    usage = {"usageMetadata": {"promptTokenCount": 5, "cachedContentTokenCount": 2, "candidatesTokenCount": 2}}
    events = [
        event("model", {"functionCall": {"id": "c1", "name": "refund", "args": ARGUMENTS}}, **usage),
        event("user", {"functionResponse": {"id": "c1", "name": "refund", "response": {"result": "done"}}}),
        event("model", {"text": PIECES[0]}, partial=True),
        event("model", {"text": "Hmm.", "thought": True}, {"text": REPLY}, **usage),
    ]
    return Sample({"protocol": "adk", "agent": "support"}, events, events, {"error": "out of coffee"}, usage=(10, 4, 4))


UNENDED = {"langgraph": langgraph(), "adk": adk()}  # their streams have no end event
SAMPLES = {
    "openai-chat": openai_chat(),
    "openai-responses": openai_responses(),
    "anthropic": anthropic(),
    "appkit": appkit(),
    "ai-sdk": ai_sdk(),
    "ag-ui": ag_ui(),
    "a2a 0.3": a2a("0.3"),
    "a2a 1.0": a2a("1.0"),
    "http": http(),
}


def as_lines(events):
    """The same events as NDJSON."""
    data = (event[1] if isinstance(event, tuple) else event for event in events)
    return [json.dumps(each, ensure_ascii=False).encode() + b"\n" for each in data if each != "[DONE]"]
