"""A loop with no framework, so its tools have no spans."""

import json
import os

from openai import OpenAI

client = OpenAI()
TOOLS = {
    "refund": lambda order: f"{order}: refunded",
    "lookup_order": lambda order: f"{order}: shipped",
    "ask_clerk": lambda input: run("clerk", [{"role": "user", "content": input}]),
}


def over_chat(model, messages):
    while (said := client.chat.completions.create(model=model, messages=messages).choices[0].message).tool_calls:
        messages.append(said.model_dump(exclude_none=True))
        for call in said.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return said.content


def over_responses(model, items):
    """The provider keeps the history, so a result is sent without its call."""
    response = client.responses.create(model=model, input=items)
    while calls := [item for item in response.output if item.type == "function_call"]:
        results = []
        for call in calls:
            result = TOOLS[call.name](**json.loads(call.arguments))
            results.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
        response = client.responses.create(model=model, input=results, previous_response_id=response.id)
    return response.output_text


run = {"chat": over_chat, "responses": over_responses}[os.environ["API"]]


def answer(message, messages):
    return run("desk", messages)
