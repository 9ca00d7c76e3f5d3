"""Asks a model through Chat Completions. Its failures are retried here, so that none costs a call to the agent."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote, urlsplit

from evalgate.auth.tokens import tokens_for
from evalgate.base.errors import TryFailed
from evalgate.base.records import Turn
from evalgate.base.time_limit import TimeLimit
from evalgate.config.columns import Columns
from evalgate.config.runtime import Runtime
from evalgate.net.client import HttpClient
from evalgate.net.failures import HttpFailure, backoff_s
from evalgate.net.throttle import Throttle
from evalgate.net.urls import openai_urls, with_path
from evalgate.targets.config import JudgeConfig, TargetConfig
from evalgate.targets.endings import FILTERED
from evalgate.targets.http_agent import HttpSession
from evalgate.targets.protocols.openai_chat import OpenAIChat

_T = TypeVar("_T")
_TOO_LONG = re.compile(r"context.(length|window|size)|too long|too many tokens|maximum number of tokens")
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


def address(config: JudgeConfig, route: str = OpenAIChat.route) -> tuple[list[str], dict[str, str]]:
    """The likely URLs and the headers of a judge that has a `url`."""
    url = config.url or ""
    parts = urlsplit(url)
    by_deployment = "/openai/deployments/" in parts.path
    on_azure = config.api_version or by_deployment or (parts.hostname or "").endswith(_AZURE_HOSTS)
    if config.api_version and not by_deployment and "/v1" not in parts.path:
        url = with_path(url, f"/openai/deployments/{quote(config.model or '', safe='')}")
    elif on_azure and not parts.path.strip("/"):
        url = with_path(url, "/openai/v1")
    if config.api_version:
        url = with_path(url, f"?api-version={quote(config.api_version)}")
    key = {"api-key": config.api_key or ""} if on_azure else OpenAIChat.key_headers(config.api_key or "")
    return openai_urls(url, route, versioned=False), (key if config.api_key else {}) | config.headers


def client_for(config: JudgeConfig, runtime: Runtime, route: str = OpenAIChat.route) -> HttpClient:
    (url, *others), headers = address(config, route)
    throttle, tokens = Throttle(config.concurrency, runtime.deadline), tokens_for(config.auth, runtime)
    return HttpClient(url, headers, throttle, tokens, other_addresses=others)


@dataclass(frozen=True)
class Question(Generic[_T]):
    instructions: str
    message: str
    tool: Mapping[str, Any]  # the function that the model is to call, if its server allows
    read: Callable[[Turn], _T]  # raises TryFailed for an answer of no use


class ModelClient:
    def __init__(self, config: JudgeConfig, client: HttpClient) -> None:
        self.config = config
        self._client = client
        self._takes_tools = True

    @classmethod
    def at_url(cls, config: JudgeConfig, runtime: Runtime) -> Self:
        return cls(config, client_for(config, runtime))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def ask(self, question: Question[_T], calls: list[Turn], *, timeout: float, retries: int) -> _T:
        """Raises TryFailed. Each call that was paid for is added to `calls`, whatever came of it."""
        failures = 0
        while True:
            with_tool = self._takes_tools
            try:
                calls.append(await self._call(question, timeout, with_tool=with_tool))
                return question.read(calls[-1])
            except TryFailed as failure:
                if with_tool and _refuses_tools(failure):
                    self._takes_tools = False
                    continue
                failures += 1
                if not failure.fault.retryable or failures > retries:
                    raise
                await asyncio.sleep(backoff_s(failures))

    async def _call(self, question: Question[_T], timeout: float, *, with_tool: bool) -> Turn:
        # No `temperature` and no `max_tokens`: reasoning models refuse both.
        tools = {
            "tools": [{"type": "function", "function": question.tool}],
            "tool_choice": {"type": "function", "function": {"name": question.tool["name"]}},
        }
        body = (tools if with_tool else {}) | self.config.body
        protocol = OpenAIChat(TargetConfig.model_construct(model=self.config.model, body=body))
        conversation = protocol.for_case(Columns({}), question.instructions)
        async with TimeLimit(timeout) as limit:
            answer = await HttpSession(conversation, self._client, limit).send(question.message, {})
        if answer.cut_short == FILTERED:
            raise TryFailed("ungraded", "its content filter blocked the request", source="judge")
        return answer


def _refuses_tools(failure: TryFailed) -> bool:
    """OpenRouter says so with a 404. A request that is too long is told how many tokens its functions took."""
    if not (isinstance(failure, HttpFailure) and failure.status in (400, 404, 422)):
        return False
    said = failure.body.lower()
    return ("tool" in said or "function" in said) and not _TOO_LONG.search(said)
