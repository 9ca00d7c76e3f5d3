"""A pydantic-ai agent. Its model is at OPENAI_BASE_URL."""

from pydantic_ai import Agent


def refund(order: int) -> str:
    return "done"


agent = Agent("openai-chat:scripted", tools=[refund])
