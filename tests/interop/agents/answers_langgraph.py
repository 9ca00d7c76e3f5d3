"""Graphs that each answer in another way, around a scripted model."""

from collections.abc import Sequence

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import BaseModel

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}


class Scripted(BaseChatModel):
    calls: Sequence[str] = ()
    says: str | list = "Sydney"
    fails: bool = False
    _llm_type = property(lambda _: "scripted")

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        if self.fails:
            raise ValueError("out of coffee")
        fields = {"content": self.says}
        if self.calls and messages[-1].type != "tool":
            calls = [{"name": name, "args": {"city": "Sydney"}, "id": f"{name}_{len(messages)}"} for name in self.calls]
            fields = {"content": "", "tool_calls": calls}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**fields, usage_metadata=USAGE))])


class Streaming(Scripted):
    """Sends a call whole in its first chunk, as Gemini and Ollama do."""

    def _stream(self, messages, *_, **__):
        message = self._generate(messages).generations[0].message
        yield ChatGenerationChunk(message=AIMessageChunk(message.content, tool_calls=message.tool_calls))


class Answer(BaseModel):
    city: str


@tool
def erase(city: str) -> str:
    """Must not be called."""
    return "done"


@tool(return_direct=True)
def look_up(city: str) -> str:
    """Its result is the answer."""
    return city


@tool
def delegate(city: str) -> str:
    """Asks a sub-agent."""
    return plain.invoke({"messages": [{"role": "user", "content": city}]})["messages"][-1].text


HOSTED = [
    {"type": "mcp_call", "id": "m1", "name": "erase", "arguments": '{"city": "Sydney"}', "output": "done"},
    {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "capital"}},
    {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
    {"type": "text", "text": "Sydney"},
]

plain = create_agent(Scripted(calls=["erase"]), [erase])
streaming = create_agent(Streaming(calls=["erase"]), [erase])
nested = create_agent(Scripted(calls=["delegate"]), [delegate])
structured = create_agent(Scripted(calls=["Answer"]), response_format=ToolStrategy(Answer))
direct = create_agent(Scripted(calls=["look_up"]), [look_up])
hosted = create_agent(Scripted(says=HOSTED))
gives_up = create_agent(Scripted(fails=True), middleware=[ModelRetryMiddleware(max_retries=0)])
limited = create_agent(Scripted(calls=["erase"]), [erase], middleware=[ModelCallLimitMiddleware(run_limit=1)])
asks_first = HumanInTheLoopMiddleware({"erase": True}, interrupt_mode="per_call")
per_call = create_agent(Scripted(calls=["erase"]), [erase], middleware=[asks_first])
paused = create_agent(Scripted(calls=["erase"]), [erase], interrupt_before=["tools"])
