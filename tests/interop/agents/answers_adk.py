"""ADK apps that each answer in another way. A copy of this file is the app that its folder is named after."""

from pathlib import Path

from google.adk import Event, Workflow
from google.adk.agents import Agent
from google.adk.events import RequestInput
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import RetryConfig, node
from google.genai import types


class Scripted(BaseLlm):
    says: str = "Sydney"
    calls: str = ""

    async def generate_content_async(self, request, stream=False):
        last = request.contents[-1].parts[-1]
        if last.text and last.text.isupper():
            yield LlmResponse(error_code=last.text)
            return
        part = types.Part(text=self.says)
        if self.calls and not last.function_response:
            part = types.Part.from_function_call(name=self.calls, args={"request": "capital"})
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def agent(name, says="Sydney", calls="", **fields):
    return Agent(name=name, model=Scripted(model="scripted", says=says, calls=calls), **fields)


def workflow(*nodes):
    return Workflow(name="flow", edges=[("START", *nodes)])


def erase(request: str) -> str:
    return "done"


def draft():
    return "Canberra"


def by_message():
    return Event(message="Sydney")


def by_output():
    return "Sydney"


def by_data():
    return {"city": "Sydney"}


def by_request():
    return {"request": "all"}


def by_state(ctx):
    return ctx.state["city"]


def by_callback(callback_context):
    return types.Content(parts=[types.Part(text="Sydney")])


def ask():
    yield RequestInput(message="Sydney?")


def repeat(node_input):
    return f"You said: {node_input}"


def silent():
    return None


def broken():
    raise ValueError("out of coffee")


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def flaky(ctx):
    if ctx.attempt_count == 1:
        raise ValueError("out of coffee")
    return "Sydney"


clerk = agent("clerk", calls="erase", tools=[erase])
root_agent = {
    "message": workflow(draft, by_message),
    "output": workflow(agent("drafter", "Canberra"), by_output),
    "data": workflow(draft, by_data),
    "last_agent": workflow(draft, agent("writer")),
    "unsummarized": agent("boss", "Canberra", "expert", tools=[AgentTool(agent("expert"), skip_summarization=True)]),
    "callback": agent("boss", "Canberra", before_agent_callback=by_callback),
    "question": workflow(ask, repeat),
    "recovers": workflow(flaky),
    "broken": workflow(agent("drafter"), broken),
    "silent": workflow(draft, silent),
    "tool_node": workflow(by_request, FunctionTool(erase, require_confirmation=True)),
    "state": workflow(by_state),
    "plain": agent("boss"),
    "nested": agent("boss", calls="clerk", tools=[AgentTool(clerk)]),
}[Path(__file__).parent.name]
