import os

import httpx
from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types


def ask(question):
    answer = httpx.post(os.environ["MODEL_URL"], json={"messages": [{"content": question}]})
    return answer.raise_for_status().json()["choices"][0]["message"]["content"]


class Scripted(BaseLlm):
    async def generate_content_async(self, request, stream=False):
        part = types.Part(text=ask(request.contents[-1].parts[0].text))
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


root_agent = Agent(name="shop", model=Scripted(model="scripted"))
