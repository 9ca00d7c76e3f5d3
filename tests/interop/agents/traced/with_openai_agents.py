import os

from agents import Agent, function_tool, handoff, set_default_openai_api, set_trace_processors
from agents.extensions.handoff_filters import remove_all_tools

set_default_openai_api({"chat": "chat_completions", "responses": "responses"}[os.environ["API"]])
set_trace_processors([])  # the default one uploads to OpenAI


@function_tool
def refund(order: str) -> str:
    return f"{order}: refunded"


@function_tool
def lookup_order(order: str) -> str:
    return f"{order}: shipped"


clerk = Agent(name="clerk", model="clerk", tools=[refund])
handoffs = [clerk, handoff(clerk, tool_name_override="escalate", input_filter=remove_all_tools)]
agent = Agent(name="desk", model="desk", tools=[lookup_order, clerk.as_tool("ask_clerk", "Asks.")], handoffs=handoffs)
