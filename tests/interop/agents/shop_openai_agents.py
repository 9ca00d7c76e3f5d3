"""An agent of the OpenAI Agents SDK. Its model is at OPENAI_BASE_URL."""

from agents import Agent, function_tool, set_default_openai_api, set_tracing_disabled

set_tracing_disabled(True)
set_default_openai_api("chat_completions")


@function_tool
def refund(order: int) -> str:
    return "done"


agent = Agent(name="shop", model="scripted", tools=[refund])
