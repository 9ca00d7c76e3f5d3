from shop import graph


def answer(message, messages):
    states = [state for _, state in graph.stream({"messages": messages}, stream_mode="values", subgraphs=True)]
    seen = [each for state in states for value in state.values() if isinstance(value, list) for each in value]
    said = {each.id: each for each in seen if getattr(each, "type", "") == "ai" and each not in states[0]["messages"]}
    calls = [call for each in said.values() for call in each.tool_calls]  # sub-agents' too, and those later dropped
    usage = [each.usage_metadata for each in said.values()]
    return {"reply": states[-1]["messages"][-1], "tool_calls": calls, "usage": usage}
