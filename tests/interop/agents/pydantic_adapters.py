"""pydantic-ai's AG-UI and AI SDK adapters, around a scripted model. Usage: pydantic_adapters.py PORT"""

import json
import sys

import uvicorn
from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, ExternalToolset, ToolDefinition
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


async def script(messages, _):
    parts = [part for message in messages for part in message.parts]
    said = [part.content for part in parts if part.part_kind == "user-prompt"]
    verb, *rest = (said[-1] if isinstance(said[-1], str) else said[-1][0]).split()
    if parts[-1].part_kind == "tool-return":
        yield "The tool said: "
        yield str(parts[-1].content)
    elif verb == "fail":
        yield "Well"
        raise RuntimeError("out of coffee")
    elif verb in ("refund", "locate", "erase"):
        arguments = json.dumps({"order": int(rest[-1])})
        yield {0: DeltaToolCall(verb, arguments[:4], tool_call_id=f"call_{len(said)}")}
        yield {0: DeltaToolCall(json_args=arguments[4:])}
    elif verb == "files":
        files = [item for content in said for item in content if isinstance(item, BinaryContent)]
        yield ", ".join(f"{file.media_type} {file.data.hex()}" for file in files)
    elif verb == "recall":
        yield "Tools said: " + ", ".join(str(part.content) for part in parts if part.part_kind == "tool-return")
    else:
        yield f"You began with: {said[0]}"


callers = ExternalToolset([ToolDefinition(name="locate")])
agent = Agent(FunctionModel(stream_function=script), toolsets=[callers], output_type=[str, DeferredToolRequests])


@agent.tool_plain
def refund(order: int) -> str:
    return "done"


@agent.tool_plain(requires_approval=True)
def erase(order: int) -> str:
    return "done"


async def ag_ui(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


async def ai_sdk(request):
    return await VercelAIAdapter.dispatch_request(request, agent=agent, sdk_version=6)


app = Starlette(routes=[Route("/", ag_ui, methods=["POST"]), Route("/api/chat", ai_sdk, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
