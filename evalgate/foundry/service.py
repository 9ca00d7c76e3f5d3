"""What the engine asks of Foundry. Azure's libraries are slow to load, so each is loaded when first needed."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from evalgate.errors import Inconclusive, UsageError
from evalgate.foundry import review
from evalgate.foundry.agents import Agent, look_up
from evalgate.foundry.catalog import Evaluator, custom, is_custom
from evalgate.foundry.config import AgentName
from evalgate.foundry.evaluation import Evaluation
from evalgate.foundry.problems import QUOTA_ADVICE, ROLE_ADVICE, ServiceError
from evalgate.foundry.threads import in_thread
from evalgate.model import TargetInfo
from evalgate.run.plan import Job
from evalgate.run.services import Services
from evalgate.run.store import MANIFEST, Store
from evalgate.settings import Settings
from evalgate.suite.model import Suite
from evalgate.targets.target import Target
from evalgate.targets.throttle import Throttle
from evalgate.targets.transport import Endpoint

if TYPE_CHECKING:
    from evalgate.foundry.project import Project
    from evalgate.foundry.sign_in import SignIn

# By status, for the calls that do not go through the SDK.
ADVICE: Mapping[int, str] = {
    401: ROLE_ADVICE,
    403: ROLE_ADVICE,
    404: "check `foundry.endpoint`, and the name of the agent or deployment",
    429: QUOTA_ADVICE,
}


class _Connection:
    def __init__(self, suite: Suite, settings: Settings, deadline: float) -> None:
        self._suite = suite
        self._settings = settings
        self._deadline = deadline
        self._project: Project | None = None

    @cached_property
    def _sign_in(self) -> "SignIn":
        from evalgate.foundry.sign_in import SignIn

        return SignIn(self._settings)

    async def sign_in(self) -> str:
        return await in_thread(lambda: self._sign_in.get_token().token)

    async def token(self) -> str:
        return self._sign_in.current or await self.sign_in()

    async def project(self) -> "Project":
        self._project = self._project or await in_thread(self._open)
        return self._project

    def _open(self) -> "Project":
        from evalgate.foundry.project import Project

        config, console = self._suite.config, self._settings.console
        return Project(
            config.foundry.endpoint or "", self._sign_in, console, self._deadline, private=config.report.private
        )

    def close(self) -> None:
        if self._project:
            self._project.close()


def with_pinned_agents(suite: Suite, settings: Settings) -> Suite:
    """Give every agent a version, so that one run never tests two. A resumed run keeps the ones it began with."""
    if not any(map(_unversioned, [*suite.targets.values(), *suite.baseline_targets.values()])):
        return suite
    folder = settings.options.out_path
    earlier = Store.open(folder).manifest if settings.options.resume and (folder / MANIFEST).exists() else None
    connection = _Connection(suite, settings, time.monotonic() + suite.config.deadline)

    async def pinned(targets: Mapping[str, Target], before: Sequence[TargetInfo]) -> dict[str, Target]:
        began_with = {each.name: each.location for each in before}
        return {name: await _pinned(each, began_with.get(name, ""), connection) for name, each in targets.items()}

    async def pin() -> Suite:
        head = await pinned(suite.targets, earlier.targets if earlier else ())
        try:
            baseline = await pinned(
                suite.baseline_targets, earlier.baseline.targets if earlier and earlier.baseline else ()
            )
        except ServiceError:  # the run meets this again, and notes that the baseline excuses nothing
            return replace(suite, targets=head)
        return replace(suite, targets=head, baseline_targets=baseline)

    try:
        return asyncio.run(asyncio.wait_for(pin(), suite.config.deadline))
    except TimeoutError:
        raise Inconclusive("Foundry did not name the agent's version before the run's deadline") from None
    finally:
        connection.close()


def _unversioned(target: Target) -> AgentName | None:
    name = AgentName.parse(target.config.agent) if target.on_foundry and target.config.agent else None
    return None if name is None or name.version else name


async def _pinned(target: Target, began_with: str, connection: _Connection) -> Target:
    if (name := _unversioned(target)) is None:
        return target
    if began_with.startswith(f"{name.name}:"):
        return target.changed(agent=began_with)
    return target.changed(agent=str((await look_up(await connection.project(), name)).name))


class Foundry:
    """On entry it signs in and reads the agents and custom evaluators, so that none of that fails after a paid call."""

    advice = ADVICE

    def __init__(self, services: Services) -> None:
        self._services = services
        self._connection = _Connection(services.suite, services.settings, services.deadline)
        self._agents: dict[str | None, Agent] = {}
        self._customs: dict[str, Evaluator] = {}
        self._evaluation: Evaluation | None = None

    async def __aenter__(self) -> Self:
        suite = self._services.suite
        try:
            await self._connection.sign_in()
            for target in suite.targets.values():
                await self._read_agent(target)
            for target in suite.baseline_targets.values():
                try:
                    await self._read_agent(target)
                except ServiceError as error:
                    self._services.note(f"The baseline excuses nothing: {error}.")
            await self._read_custom_evaluators()
        except BaseException:
            self._connection.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connection.close()

    async def token(self) -> str:
        return await self._connection.token()

    def endpoint(self, target: Target, throttle: Throttle) -> Endpoint:
        url, agent = self._services.suite.config.foundry.endpoint, self._agents.get(target.config.agent)
        if not (agent and agent.hosted):
            return Endpoint(f"{url}/openai/v1/responses", target.headers, throttle, self.token, ADVICE)
        url = f"{url}/agents/{agent.name.name}/endpoint/protocols/openai/responses?api-version=v1"
        return Endpoint(url, {**agent.headers, **target.headers}, throttle, self.token, ADVICE)

    async def run_in_cloud(self, jobs: Sequence[Job]) -> None:
        await (await self._evaluating()).run_in_cloud(jobs)

    async def score_awaiting(self) -> None:
        recorder = self._services.recorder
        answers, recorder.awaiting = recorder.awaiting, []
        await (await self._evaluating()).score(answers)

    async def _evaluating(self) -> Evaluation:
        project = await self._connection.project()
        self._evaluation = self._evaluation or Evaluation(self._services, project, self._agents, self._customs)
        return self._evaluation

    async def _read_agent(self, target: Target) -> None:
        config = target.config
        if not (target.on_foundry and config.agent):
            return
        self._agents[config.agent] = Agent(name := AgentName.parse(config.agent))
        try:
            self._agents[config.agent] = agent = await look_up(await self._connection.project(), name)
        except ServiceError as error:
            if error.problem.status == 403 and name.version:  # reading agents is a right apart from calling them
                return
            raise
        where = f"{self._services.suite.path}: agent `{name}`"
        if not target.in_cloud and "invocations" in agent.protocols and "responses" not in agent.protocols:
            raise UsageError(f"{where} speaks only the invocations protocol. Use `execution: cloud`.")
        if target.in_cloud and config.body and "invocations" not in agent.protocols:
            raise UsageError(f"{where} takes no `body` in a cloud run. Remove it, or use `execution: direct`.")

    async def _read_custom_evaluators(self) -> None:
        suite = self._services.suite
        for each, check in review.evaluator_checks(suite):
            if is_custom(name := check.expected) and name not in self._customs:
                version = str((check.arguments or {}).get("evaluator_version", "latest"))
                try:
                    found = await (await self._connection.project()).evaluator(name, version)
                except ServiceError as error:
                    if error.problem.status != 404:
                        raise
                    raise UsageError(
                        f"{each.file}:{check.line}: `{name}` is no built-in evaluator, and the Foundry project has "
                        "none of that name. Check it against the project's evaluator catalog."
                    ) from None
                self._customs[name] = custom(name, found.get("definition") or {})
        if self._customs:
            self._review_with_customs()

    def _review_with_customs(self) -> None:
        suite = self._services.suite
        flaws = {*review.check_flaws(suite, self._customs)} - {*review.check_flaws(suite, {})}
        thresholds = {*review.threshold_flaws(suite, self._customs)} - {*review.threshold_flaws(suite, {})}
        flaws |= {f"{suite.path}: {flaw}." for _, flaw in thresholds}
        refused = () if suite.imported else sorted(flaws)
        if problems := [*dict.fromkeys(review.mistakes(suite, self._customs)), *refused]:
            raise UsageError(*problems)
        for flaw in sorted(flaws):
            self._services.note(flaw)
