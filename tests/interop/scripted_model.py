"""A model behind OpenAI's two APIs. It does what the user's last message says, and each call takes 110 tokens."""

import json
from uuid import uuid4

from tests.fakes.server import Response


def calls_for(model, asked):
    verb, *orders = asked.split()
    if model == "clerk":
        return [("refund", {"order": orders[0]})]
    if verb == "look":
        return [("lookup_order", {"order": order}) for order in orders]
    if verb == "ask":
        return [("ask_clerk", {"input": f"refund {orders[0]}"})]
    if verb in ("transfer_to_clerk", "escalate"):
        return [(verb, {})]
    return []


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def next_move(model, items):
    """The user's message, and the calls to make. Once it has the results of its own calls, it answers."""
    users = [index for index, item in enumerate(items) if item.get("role") == "user"]
    if not users:
        return "", []
    asked = text_of(items[users[-1]]["content"])
    if f"call_{model}" in json.dumps(items[users[-1] :]):
        return asked, []
    return asked, [
        (f"call_{model}_{uuid4().hex[:8]}", name, json.dumps(args)) for name, args in calls_for(model, asked)
    ]


def scripted_model(request):
    body = request.json
    if request.path.endswith("/responses"):
        return Response(over_responses(body["model"], *next_move(body["model"], body["input"])))
    return Response(over_chat(body["model"], next_move(body["model"], body["messages"])[1]))


def over_chat(model, calls):
    message = {"role": "assistant", "content": None if calls else "Done."}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def over_responses(model, asked, calls):
    done = {"status": "completed"}
    output = [
        {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": arguments}
        | done
        for call_id, name, arguments in calls
    ]
    if asked == "search":
        output.append({"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "A1"}} | done)
    if not calls:
        content = [{"type": "output_text", "text": "Done.", "annotations": []}]
        output.append({"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content} | done)
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return done | {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110} | details,
    }
