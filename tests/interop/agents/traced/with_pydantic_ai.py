import os

from pydantic_ai import Agent

provider = {"chat": "openai-chat", "responses": "openai-responses"}[os.environ["API"]]
clerk = Agent(f"{provider}:clerk", name="clerk")
agent = Agent(f"{provider}:desk", name="desk")


@clerk.tool_plain
def refund(order: str) -> str:
    return f"{order}: refunded"


@agent.tool_plain
def lookup_order(order: str) -> str:
    return f"{order}: shipped"


@agent.tool_plain
async def ask_clerk(input: str) -> str:
    return (await clerk.run(input)).output
