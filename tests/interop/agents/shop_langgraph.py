"""Graphs around a scripted model."""

from base64 import b64decode

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.types import interrupt


class Scripted(BaseChatModel):
    _llm_type = property(lambda _: "scripted")

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        said = [each.text for each in messages if each.type == "human"]
        verb, *rest = said[-1].split()
        fields = {"content": f"You began with: {said[0]}"}
        if messages[-1].type == "tool":
            fields = {"content": [{"type": "text", "text": f"The tool said: {messages[-1].text}"}]}
        elif verb == "files":
            files = [block for message in messages for block in message.content_blocks if "base64" in block]
            fields = {"content": ", ".join(f"{file['mime_type']} {b64decode(file['base64']).hex()}" for file in files)}
        elif verb == "fail":
            raise ValueError("out of coffee")
        elif verb in ("refund", "erase", "close"):
            call = {"name": verb, "args": {"order": int(rest[-1])}, "id": f"call_{len(said)}"}
            fields = {"content": "", "tool_calls": [call]}
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**fields, usage_metadata=usage))])


def refund(order: int) -> str:
    """Needs no approval."""
    return "done"


def erase(order: int) -> str:
    """The middleware asks."""
    return "done"


def close(order: int) -> str:
    """It asks by itself."""
    return "done" if interrupt({"question": f"Close {order}?"}) else "refused"


graph = create_agent(Scripted(), [refund, erase, close], middleware=[HumanInTheLoopMiddleware({"erase": True})])
