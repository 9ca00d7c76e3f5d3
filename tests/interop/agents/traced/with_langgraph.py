import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

responses = os.environ["API"] == "responses"


def refund(order: str) -> str:
    """Refunds an order."""
    return f"{order}: refunded"


def lookup_order(order: str) -> str:
    """Finds an order."""
    return f"{order}: shipped"


def ask_clerk(input: str) -> str:
    """Asks the clerk."""
    return clerk.invoke({"messages": [("user", input)]})["messages"][-1].text


clerk = create_agent(ChatOpenAI(model="clerk", use_responses_api=responses), [refund])
graph = create_agent(ChatOpenAI(model="desk", use_responses_api=responses), [lookup_order, ask_clerk])
