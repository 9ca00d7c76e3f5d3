from shop import agent

history = {}


async def answer(message, session):
    result = await agent.run(message, message_history=history.get(session))
    history[session] = result.all_messages()
    parts = [part for each in result.new_messages() for part in each.parts]
    calls = [part for part in parts if part.part_kind == "tool-call"]
    return {"reply": result.output, "tool_calls": calls, "usage": result.usage}
