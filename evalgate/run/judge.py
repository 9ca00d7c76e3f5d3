"""Calls the judge. Its failures are retried here, so that they never cost a second call to the agent."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from evalgate.checks import grading
from evalgate.checks.finding import Finding
from evalgate.checks.rubrics import TOOL, Rubric, material, rubric_for
from evalgate.checks.spec import Check
from evalgate.errors import TryFailed
from evalgate.model import CheckResult, Turn
from evalgate.suite.model import Eval
from evalgate.suite.schema import JudgeConfig
from evalgate.targets.chat import Chat
from evalgate.targets.config import TargetConfig
from evalgate.targets.protocols.openai_chat import OpenAIChat
from evalgate.targets.target import with_path
from evalgate.targets.transport import Endpoint, HttpFailure, Wire, backoff_s
from evalgate.targets.usage import cost_of, sum_usage
from evalgate.templates import Columns
from evalgate.values import as_text

PASS_MARK = 0.5
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


def address(config: JudgeConfig) -> tuple[str, dict[str, str]]:
    """The chat completions URL and headers of a judge that has a `url`."""
    url = config.url or ""
    parts = urlsplit(url)
    by_deployment = "/openai/deployments/" in parts.path
    on_azure = config.api_version or by_deployment or (parts.hostname or "").endswith(_AZURE_HOSTS)
    path = "/chat/completions"
    if config.api_version and not by_deployment and "/v1" not in parts.path:
        path = f"/openai/deployments/{quote(config.model or '', safe='')}{path}"
    elif not parts.path.strip("/"):
        path = f"{'/openai' if on_azure else ''}/v1{path}"
    if config.api_version:
        path += f"?api-version={quote(config.api_version)}"
    key = {"api-key": config.api_key or ""} if on_azure else OpenAIChat.key_headers(config.api_key or "")
    return with_path(url, path), (key if config.api_key else {}) | config.headers


@dataclass
class _Hearing:
    """The calls made for one check."""

    rubric: Rubric
    material: str
    answers: list[Turn] = field(default_factory=list)


class Judge:
    def __init__(self, config: JudgeConfig, endpoint: Endpoint) -> None:
        self._config = config
        self._endpoint = endpoint
        self._takes_tools = True

    async def grade(self, check: Check, turns: Sequence[Turn], turn: int, wire: Wire, each: Eval) -> CheckResult:
        try:
            subject = grading.pick(check, turns, turn)
        except grading.NO_FINDING as cause:
            return grading.without_finding(check, turn, cause)
        seen = turns if check.spec.scope == "conversation" else turns[: turn + 1]
        hearing = _Hearing(rubric_for(check), material(seen, subject.text))
        try:
            score, reason = await self._verdict(hearing, wire, each)
            result = grading.conclude(check, turn, Finding(score >= PASS_MARK, score, score, reason=reason), subject)
        except TryFailed as failure:
            said = f": {failure.fault.detail}" if failure.fault.detail else ""
            result = grading.result(check, turn, passed=None, reason=f"the judge failed: {failure}{said}")
        usage = sum_usage([answer.usage for answer in hearing.answers])
        return result.model_copy(update={"usage": usage, "cost_usd": cost_of(usage, self._config.price)})

    async def _verdict(self, hearing: _Hearing, wire: Wire, each: Eval) -> tuple[float, str]:
        failures = 0
        while True:
            with_tool = self._takes_tools
            try:
                async with wire.time_limit(each.timeout):
                    return await self._ask(hearing, wire, with_tool)
            except TryFailed as failure:
                if with_tool and _refuses_tools(failure):
                    self._takes_tools = False
                    continue
                failures += 1
                if not failure.fault.retryable or failures > each.retries:
                    raise
                await asyncio.sleep(backoff_s(failures))

    async def _ask(self, hearing: _Hearing, wire: Wire, with_tool: bool) -> tuple[float, str]:
        # No `temperature` and no `max_tokens`: reasoning models refuse both.
        tools = {
            "tools": [{"type": "function", "function": hearing.rubric.tool}],
            "tool_choice": {"type": "function", "function": {"name": TOOL}},
        }
        body = (tools if with_tool else {}) | self._config.body
        target = TargetConfig.model_construct(model=self._config.model, body=body)
        chat = Chat(OpenAIChat(target, Columns({}), hearing.rubric.instructions), self._endpoint, wire)
        hearing.answers.append(answer := await chat.send(hearing.material, {}))
        if verdict := hearing.rubric.read(answer):
            return verdict
        said = answer.reply or as_text([call.arguments for call in answer.tool_calls or ()])
        raise TryFailed("ungraded", "it made no choice", said, retryable=True, source="judge")


def _refuses_tools(failure: TryFailed) -> bool:
    refused = isinstance(failure, HttpFailure) and failure.status in (400, 422)
    return refused and bool(re.search(r"tool|function", failure.fault.detail or "", re.IGNORECASE))
