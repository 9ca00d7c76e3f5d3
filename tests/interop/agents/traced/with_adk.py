"""An agent inside an `AgentTool`, whose calls ADK's own events leave out."""

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        part = types.Part(text="Done.")
        if last.text and self.model == "clerk":
            part = types.Part.from_function_call(name="refund", args={"order": "7"})
        elif last.text and last.text.startswith("ask"):
            part = types.Part.from_function_call(name="clerk", args={"request": "refund 7"})
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=100, candidates_token_count=10)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage, finish_reason="STOP")


def refund(order: str) -> str:
    """Refunds an order."""
    return f"{order}: refunded"


clerk = Agent(name="clerk", model=Scripted(model="clerk"), tools=[refund])
runner = InMemoryRunner(Agent(name="desk", model=Scripted(model="desk"), tools=[AgentTool(clerk)]))


async def answer(message, session):
    events = await runner.run_debug(message, session_id=session, quiet=True)
    return events[-1].content.parts[0].text
