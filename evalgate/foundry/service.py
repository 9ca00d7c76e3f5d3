"""A Foundry project as the parts of a run: agents, a judge's model, a grader and a producer."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from evalgate.base.errors import UsageError
from evalgate.base.text import with_full_stop
from evalgate.checks.check import Check
from evalgate.foundry import validation
from evalgate.foundry.catalog import PREFIX, Evaluator, built_in_evaluator
from evalgate.foundry.cloud import CloudRuns
from evalgate.foundry.connection import Connection
from evalgate.foundry.definitions import read_definition
from evalgate.foundry.evaluators import Evaluators
from evalgate.foundry.failures import QUOTA_ADVICE, ROLE_ADVICE, ServiceError
from evalgate.foundry.scoring import Scoring
from evalgate.foundry.usage import on_foundry
from evalgate.grading.graders import Grader, Graders
from evalgate.net.client import HttpClient
from evalgate.net.throttle import Throttle
from evalgate.net.urls import with_path
from evalgate.producers.producer import Producer, RunContext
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

    def __init__(self, context: RunContext, baseline_targets: Mapping[str, Target]) -> None:
        self._baseline_targets = baseline_targets
        self._context = context
        self._connection = Connection(context.suite, context.machine, context.deadline)
        self._agents: dict[str | None, AgentDefinition] = {}
        self._defined: dict[str, Evaluator] = {}
        self._shared_scoring: Scoring | None = None

    async def __aenter__(self) -> Self:
        suite = self._context.suite
        try:
            await self._connection.sign_in()
            for target in suite.targets.values():
                await self._read_agent(target)
            for target in self._baseline_targets.values():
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
        """The agent of a target with `execution: direct`."""
        agent = self._agents.get(target.config.agent)
        config = target.changed(ready_timeout=0).config
        if agent and agent.hosted:
            path = f"/agents/{agent.name.name}/endpoint/protocols/openai/responses?api-version=v1"
            client = self._client(path, {**agent.headers, **config.headers}, config.concurrency)
            return HttpAgent(HostedResponses(config, agent), client)
        client = self._client("/openai/v1/responses", config.headers, config.concurrency)
        return HttpAgent(FoundryResponses(config, agent), client)

    def judge_model(self) -> ModelClient | None:
        suite = self._context.suite
        deployment = suite.hosted_models.get("judge")
        if deployment is None or not deployment.name:
            return None
        config = suite.config.judge or JudgeConfig()
        client = self._client("/openai/v1/chat/completions", config.headers, config.concurrency)
        return ModelClient(config.model_copy(update={"model": deployment.name}), client)

    async def evaluators(self) -> Grader:
        return Evaluators(await self._scoring())

    async def cloud_runs(self, graders: Graders) -> Producer:
        return CloudRuns(await self._scoring(), graders)

    async def _scoring(self) -> Scoring:
        project = await self._connection.project()
        if self._shared_scoring is None:
            self._shared_scoring = Scoring(self._context, project, self._agents, self._defined)
        return self._shared_scoring

    def _client(self, path: str, headers: Mapping[str, str], concurrency: int | None) -> HttpClient:
        url = with_path(self._context.suite.config.foundry.endpoint or "", path)
        return HttpClient(url, headers, Throttle(concurrency, self._context.deadline), self._connection, ADVICE)

    async def _read_agent(self, target: Target) -> None:
        config = target.config
        if not (on_foundry(target) and config.agent):
            return
        name = AgentName.parse(config.agent)
        self._agents[config.agent] = AgentDefinition(name)  # serves if its definition cannot be read
        project = await self._connection.project()
        try:
            agent = await project.agent(name)
        except ServiceError as error:
            if error.failure.status == 403 and name.version:  # reading agents is a right apart from calling them
                return
            raise
        self._agents[config.agent] = agent

        where = self._context.suite.path
        if not target.in_cloud and "invocations" in agent.protocols and "responses" not in agent.protocols:
            cause = f"agent `{name}` speaks only the invocations protocol"
            raise UsageError(cause, "Use `execution: cloud`", where=where)
        for key in ("agent_session_id", "conversation"):
            if agent.hosted and key in (config.body or ()):
                cause = f"agent `{name}` is pinned to its version by a session of its own"
                raise UsageError(cause, f"Remove `{key}` from `body`", where=where)
        if target.in_cloud and config.body and "invocations" not in agent.protocols:
            cause = f"agent `{name}` takes no `body` in a cloud run"
            raise UsageError(cause, "Remove it, or use `execution: direct`", where=where)

    async def _read_evaluators(self) -> None:
        by_name = {check.expected: (eval_, check) for eval_, check in validation.evaluator_checks(self._context.suite)}
        if by_name:
            await self._connection.project()  # opened once, before the reads that share it
            await asyncio.gather(*(self._read_evaluator(eval_, check) for eval_, check in by_name.values()))
        if self._defined:
            self._validate_with_definitions()

    async def _read_evaluator(self, eval_: Eval, check: Check) -> None:
        """The project's definition outranks our catalog, which serves where that cannot be read."""
        name = check.expected
        catalogued = built_in_evaluator(name)
        if catalogued and catalogued.family == "grader":
            return
        version = str((check.arguments or {}).get("evaluator_version", "latest"))
        full_names = [PREFIX + name.removeprefix(PREFIX)]
        if not catalogued and not name.startswith(PREFIX):  # it may be a custom one
            full_names.insert(0, name)

        project = await self._connection.project()
        for full_name in full_names:
            try:
                entry = await project.evaluator(full_name, version)
            except ServiceError as error:
                if not catalogued and error.failure.status != 404:
                    raise
            else:
                self._defined[name] = read_definition(full_name, entry)
                return
        if not catalogued:
            cause = f"`{name}` is no built-in evaluator, and the Foundry project has none of that name"
            advice = "Check it against the project's evaluator catalog"
            raise UsageError(cause, advice, where=f"{eval_.file}:{check.line}")

    def _validate_with_definitions(self) -> None:
        """Flaws that our catalog showed have been reported already, so only those that the definitions add count."""
        suite = self._context.suite
        new_flaws = set(validation.check_flaws(suite, self._defined)) - set(validation.check_flaws(suite, {}))
        for flaw in set(validation.threshold_flaws(suite, self._defined)) - set(validation.threshold_flaws(suite, {})):
            new_flaws.add(replace(flaw, where=suite.path))
        flaws = sorted(new_flaws, key=str)

        problems = list(dict.fromkeys(validation.mistakes(suite, self._defined)))
        if not suite.imported:
            problems += flaws
        if problems:
            raise UsageError.of(problems)
        for flaw in flaws:
            self._context.note(with_full_stop(str(flaw)))
