"""An ADK agent around a scripted model."""

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool
from google.genai import types


class Scripted(BaseLlm):
    async def generate_content_async(self, request, stream=False):
        parts = [(content.role, part) for content in request.contents for part in content.parts]
        said = [part.text for role, part in parts if role == "user" and part.text]
        verb, *rest = said[-1].split()
        part = types.Part(text=f"You began with: {said[0]}")
        if result := parts[-1][1].function_response:
            part = types.Part(text=f"The tool said: {next(iter(result.response.values()))}")
        elif verb == "files":
            files = [sent.inline_data for _, sent in parts if sent.inline_data]
            part = types.Part(text=", ".join(f"{file.mime_type} {file.data.hex()}" for file in files))
        elif verb == "fail":
            raise ValueError("out of coffee")
        elif verb in ("refund", "erase"):
            part = types.Part.from_function_call(name=verb, args={"order": int(rest[-1])})
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=10, candidates_token_count=5)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


def refund(order: int) -> str:
    return "done"


def erase(order: int) -> str:
    return "done"


tools = [refund, FunctionTool(erase, require_confirmation=True)]
root_agent = Agent(name="shop", model=Scripted(model="scripted"), tools=tools)
