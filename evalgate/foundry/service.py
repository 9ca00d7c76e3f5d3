"""A Foundry project as the parts of a run: agents, a judge's model, a grader and a producer."""

import asyncio
from collections.abc import Mapping
from typing import Self

from evalgate.base.errors import UsageError
from evalgate.checks.check import Check
from evalgate.foundry import validation
from evalgate.foundry.catalog import PREFIX, Evaluator, listed
from evalgate.foundry.cloud import CloudRuns
from evalgate.foundry.connection import Connection
from evalgate.foundry.definitions import defined
from evalgate.foundry.evaluators import Evaluators
from evalgate.foundry.problems import QUOTA_ADVICE, ROLE_ADVICE, ServiceError
from evalgate.foundry.scoring import Scoring
from evalgate.foundry.usage import judges_on_foundry, on_foundry
from evalgate.net.client import HttpClient
from evalgate.net.throttle import Throttle
from evalgate.net.urls import with_path
from evalgate.run.context import RunContext
from evalgate.run.engine import Producer
from evalgate.run.graders import Grader, Graders
from evalgate.suite.types import Eval
from evalgate.targets.agent import Agent
from evalgate.targets.config import JudgeConfig
from evalgate.targets.http_agent import HttpAgent
from evalgate.targets.model_client import ModelClient
from evalgate.targets.protocols.foundry import AgentDefinition, AgentName, FoundryResponses, HostedResponses
from evalgate.targets.target import Target

# By status, for the calls that do not go through the SDK.
ADVICE: Mapping[int, str] = {
    401: ROLE_ADVICE,
    403: ROLE_ADVICE,
    404: "check `foundry.endpoint`, and the name of the agent or deployment",
    429: QUOTA_ADVICE,
}


class Foundry:
    """On entry it signs in and reads the agents and evaluators, so that none of that fails after a paid call."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._connection = Connection(context.suite, context.settings, context.deadline)
        self._agents: dict[str | None, AgentDefinition] = {}
        self._defined: dict[str, Evaluator] = {}
        self._shared: Scoring | None = None

    async def __aenter__(self) -> Self:
        suite = self._context.suite
        try:
            await self._connection.sign_in()
            for target in suite.targets.values():
                await self._read_agent(target)
            for target in suite.baseline_targets.values():
                try:
                    await self._read_agent(target)
                except ServiceError as error:
                    self._context.note(f"The baseline excuses nothing: {error}.")
            await self._read_evaluators()
        except BaseException:
            self._connection.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connection.close()

    def agent(self, target: Target) -> Agent:
        """For `execution: direct`."""
        agent, path, headers = self._agents.get(target.config.agent), "/openai/v1/responses", target.config.headers
        if agent and agent.hosted:
            path = f"/agents/{agent.name.name}/endpoint/protocols/openai/responses?api-version=v1"
            headers = {**agent.headers, **headers}
        client = self._client(path, headers, target.config.concurrency)
        protocol = HostedResponses if agent and agent.hosted else FoundryResponses
        return HttpAgent(protocol(target.changed(ready_timeout=0).config, agent), client)

    def judge_model(self) -> ModelClient | None:
        suite, options = self._context.suite, self._context.settings.options
        config = suite.config.judge or JudgeConfig()
        deployment = options.judge_deployment or config.model or suite.config.foundry.judge_deployment
        if not (judges_on_foundry(suite) and deployment):
            return None
        client = self._client("/openai/v1/chat/completions", config.headers, config.concurrency)
        return ModelClient(config.model_copy(update={"model": deployment}), client)

    async def evaluators(self) -> Grader:
        return Evaluators(await self._scoring())

    async def cloud_runs(self, graders: Graders) -> Producer:
        return CloudRuns(await self._scoring(), graders)

    async def _scoring(self) -> Scoring:
        project = await self._connection.project()
        self._shared = self._shared or Scoring(self._context, project, self._agents, self._defined)
        return self._shared

    def _client(self, path: str, headers: Mapping[str, str], concurrency: int | None) -> HttpClient:
        url = with_path(self._context.suite.config.foundry.endpoint or "", path)
        return HttpClient(url, headers, Throttle(concurrency, self._context.deadline), self._connection, ADVICE)

    async def _read_agent(self, target: Target) -> None:
        config = target.config
        if not (on_foundry(target) and config.agent):
            return
        self._agents[config.agent] = AgentDefinition(name := AgentName.parse(config.agent))
        try:
            self._agents[config.agent] = agent = await (await self._connection.project()).agent(name)
        except ServiceError as error:
            if error.problem.status == 403 and name.version:  # reading agents is a right apart from calling them
                return
            raise
        where = f"{self._context.suite.path}: agent `{name}`"
        if not target.in_cloud and "invocations" in agent.protocols and "responses" not in agent.protocols:
            raise UsageError(f"{where} speaks only the invocations protocol. Use `execution: cloud`.")
        if agent.hosted and (key := min({"agent_session_id", "conversation"} & set(config.body or ()), default=None)):
            raise UsageError(f"{where} is pinned to its version by a session of its own. Remove `{key}` from `body`.")
        if target.in_cloud and config.body and "invocations" not in agent.protocols:
            raise UsageError(f"{where} takes no `body` in a cloud run. Remove it, or use `execution: direct`.")

    async def _read_evaluators(self) -> None:
        named = {check.expected: (eval_, check) for eval_, check in validation.evaluator_checks(self._context.suite)}
        if named:
            await self._connection.project()
            await asyncio.gather(*(self._read_evaluator(*each) for each in named.values()))
        if self._defined:
            self._validate_with_defined()

    async def _read_evaluator(self, eval_: Eval, check: Check) -> None:
        """The project's definition outranks our catalog, which serves where that cannot be read."""
        name, known = check.expected, listed(check.expected)
        if known and known.family == "grader":
            return
        built_in, version = (
            PREFIX + name.removeprefix(PREFIX),
            (check.arguments or {}).get("evaluator_version", "latest"),
        )
        for full_name in dict.fromkeys([built_in] if known else [name, built_in]):
            try:
                found = await (await self._connection.project()).evaluator(full_name, str(version))
            except ServiceError as error:
                if not known and error.problem.status != 404:
                    raise
            else:
                self._defined[name] = defined(full_name, found)
                return
        if not known:
            cause = f"`{name}` is no built-in evaluator, and the Foundry project has none of that name"
            raise UsageError(f"{eval_.file}:{check.line}: {cause}. Check it against the project's evaluator catalog.")

    def _validate_with_defined(self) -> None:
        suite = self._context.suite
        flaws = {*validation.check_flaws(suite, self._defined)} - {*validation.check_flaws(suite, {})}
        thresholds = {*validation.threshold_flaws(suite, self._defined)} - {*validation.threshold_flaws(suite, {})}
        flaws |= {f"{suite.path}: {flaw}." for _, flaw in thresholds}
        refused = () if suite.imported else sorted(flaws)
        if problems := [*dict.fromkeys(validation.mistakes(suite, self._defined)), *refused]:
            raise UsageError(*problems)
        for flaw in sorted(flaws):
            self._context.note(flaw)
