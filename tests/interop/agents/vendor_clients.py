"""Prints what a vendor's own client makes of a server's reply. Usage: vendor_clients.py PROTOCOL URL"""

import json
import sys


def openai_chat(url):
    import openai

    api = openai.OpenAI(base_url=url, api_key="none").chat.completions
    ask = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    with api.stream(**ask) as stream:
        streamed = stream.get_final_completion()
    for reply in (streamed, api.create(**ask)):
        message, usage = reply.choices[0].message, reply.usage
        calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
        yield (
            message.content,
            calls,
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
        )


def openai_responses(url):
    import openai

    api = openai.OpenAI(base_url=url, api_key="none").responses
    with api.stream(model="m", input="hi") as stream:
        streamed = stream.get_final_response()
    for reply in (streamed, api.create(model="m", input="hi")):
        items, usage = [item for item in reply.output if item.type == "function_call"], reply.usage
        calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in items]
        yield (
            reply.output_text,
            calls,
            (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
        )


def anthropic_messages(url):
    import anthropic

    api = anthropic.Anthropic(base_url=url, api_key="none").messages
    ask = {"model": "m", "max_tokens": 10, "messages": [{"role": "user", "content": "hi"}]}
    with api.stream(**ask) as stream:
        streamed = stream.get_final_message()
    for reply in (streamed, api.create(**ask)):
        usage = reply.usage
        read = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
        yield text, calls, (read, usage.cache_read_input_tokens, usage.output_tokens)


clients = {"openai-chat": openai_chat, "openai-responses": openai_responses, "anthropic": anthropic_messages}
print(json.dumps(list(clients[sys.argv[1]](sys.argv[2]))))
