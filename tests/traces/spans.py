"""Traces as OTLP JSON, in either convention, of an agent that looks up an order and may have a clerk refund it."""

import json
from itertools import count
from uuid import uuid4

TRACE = "ab" * 16
PARENT = "cd" * 8
_clock = count(1_700_000_000_000_000_000, 1_000_000)


def span(name, parent, attributes=None, **fields):
    """It starts now, and ends when `ended` is called on it."""
    pairs = []
    for key, value in (attributes or {}).items():
        pairs.append({"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}})
    ids = {"spanId": uuid4().hex[:16], "parentSpanId": parent}
    return ended({"name": name, "startTimeUnixNano": str(next(_clock)), "attributes": pairs} | ids | fields)


def ended(made):
    made["endTimeUnixNano"] = str(next(_clock))
    return made


def export(spans, trace=TRACE):
    scopes = [{"scope": {"name": made.get("scope", "")}, "spans": [{"traceId": trace} | made]} for made in spans]
    return {"resourceSpans": [{"scopeSpans": scopes}]}


class GenAI:
    @staticmethod
    def model(parent, asked, done, call=None, **fields):
        """`done` are the calls whose results it is given, and `call` is the one that it asks for."""
        inputs = [{"role": "user", "parts": [{"type": "text", "content": asked}]}]
        for earlier in done:
            inputs.append({"role": "assistant", "parts": [{"type": "tool_call"} | earlier]})
            result = {"type": "tool_call_response", "id": earlier["id"], "response": "ok"}
            inputs.append({"role": "tool", "parts": [result]})
        part = {"type": "tool_call"} | call if call else {"type": "text", "content": "Done."}
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small",
            "gen_ai.response.id": uuid4().hex,
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.input.messages": json.dumps(inputs),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]}]),
        }
        return span("chat", parent, attributes, **fields)

    @staticmethod
    def tool(parent, call, **fields):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call["name"],
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
            "gen_ai.tool.call.result": '"ok"',
        }
        return span(f"execute_tool {call['name']}", parent, attributes, **fields)

    @staticmethod
    def agent(parent, name):
        totals = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
        return span(name, parent, {"gen_ai.operation.name": "invoke_agent"} | totals)


class OpenInference:
    @staticmethod
    def model(parent, asked, done, call=None, **fields):
        def asking(prefix, one):
            prefix += ".message.tool_calls.0.tool_call"
            named = {f"{prefix}.id": one["id"], f"{prefix}.function.name": one["name"]}
            return named | {f"{prefix}.function.arguments": json.dumps(one["arguments"])}

        attributes = {
            "openinference.span.kind": "LLM",
            "llm.model_name": "small",
            "llm.token_count.prompt": 100,
            "llm.token_count.completion": 10,
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": asked,
        }
        for index, earlier in enumerate(done):
            attributes |= asking(f"llm.input_messages.{2 * index + 1}", earlier)
            result = f"llm.input_messages.{2 * index + 2}.message"
            attributes |= {f"{result}.role": "tool", f"{result}.tool_call_id": earlier["id"], f"{result}.content": "ok"}
        attributes |= (
            asking("llm.output_messages.0", call) if call else {"llm.output_messages.0.message.content": "Done."}
        )
        return span("generation", parent, attributes, **fields)

    @staticmethod
    def tool(parent, call, **fields):
        attributes = {"openinference.span.kind": "TOOL", "tool.name": call["name"], "output.value": "ok"}
        return span(call["name"], parent, attributes | {"input.value": json.dumps(call["arguments"])}, **fields)

    @staticmethod
    def agent(parent, name):
        return span(name, parent, {"openinference.span.kind": "AGENT"})


def call_of(name, **arguments):
    return {"id": f"call_{uuid4().hex[:8]}", "name": name, "arguments": arguments or {"order": "7"}}


def run_of(tools, parent=PARENT, *, convention=GenAI, asked="hello", tool_spans=True):
    """An agent's spans. A tool is a name, or a pair of a name and the tools of the sub-agent behind it."""
    agent = convention.agent(parent, "desk" if asked != "refund" else "clerk")
    spans, done = [], []
    for tool in tools:
        name, inner = (tool, None) if isinstance(tool, str) else tool
        call = call_of(name)
        spans.append(convention.model(agent["spanId"], asked, done, call))
        ran = convention.tool(agent["spanId"], call)
        if inner is not None:
            holder = ran if tool_spans else agent
            spans += run_of(inner, holder["spanId"], convention=convention, asked="refund", tool_spans=tool_spans)
        if tool_spans:
            spans.append(ended(ran))
        done.append(call)
    return [*spans, convention.model(agent["spanId"], asked, done), ended(agent)]
