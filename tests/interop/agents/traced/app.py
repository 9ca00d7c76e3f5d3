"""pydantic-ai behind FastAPI. It answers with text alone, and some messages leave work behind."""

import asyncio

from fastapi import BackgroundTasks, FastAPI
from pydantic_ai import Agent
from with_pydantic_ai import agent, clerk

Agent.instrument_all()
app = FastAPI()
history = {}


async def refund_later():
    await asyncio.sleep(0.5)
    await clerk.run("refund 8")


@app.post("/chat")
async def chat(body: dict, background: BackgroundTasks):
    message, session = body["message"], body["session"]
    if message == "later":
        background.add_task(refund_later)
    if message == "elsewhere":  # a thread of the pool has no trace context
        asyncio.get_running_loop().run_in_executor(None, clerk.run_sync, "refund 9")
    result = await agent.run(message, message_history=history.get(session))
    history[session] = result.all_messages()
    return {"text": result.output}
