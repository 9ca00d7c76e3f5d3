"""Gives each seam its implementations: the graders, the agents and the producers of one run.

What only some runs use is imported where it is wired, which keeps the start short.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from evalgate.base.records import Side
from evalgate.baseline.live import LiveBaseline
from evalgate.checks.check import GraderName
from evalgate.config.runtime import Runtime
from evalgate.foundry.usage import on_foundry, uses_foundry
from evalgate.grading.graders import Grader, Graders, Judge, TeamCode
from evalgate.producers.answers import answer_in_row
from evalgate.producers.conversations import Agents, Conversations
from evalgate.producers.producer import Producer, RunContext
from evalgate.producers.stored import StoredAnswers
from evalgate.run.rounds import Producers
from evalgate.run.setup import Setup
from evalgate.targets.agent import Agent, AgentProtocol
from evalgate.targets.model_client import ModelClient, client_for
from evalgate.targets.target import Target

if TYPE_CHECKING:
    from evalgate.foundry.service import Foundry
    from evalgate.producers.external.producer import ExternalRuns
    from evalgate.producers.late_calls import LateCalls
    from evalgate.run.live_side import LiveSideRunner
    from evalgate.traces.tracing import Tracing


@asynccontextmanager
async def connect(run: RunContext, setup: Setup) -> AsyncIterator[Producers]:
    """Starts and signs in to all that the run needs, and takes it down afterwards."""
    async with AsyncExitStack() as stack:
        _guard_against_team_code(run, stack)
        await stack.enter_async_context(run.progress.showing())
        wiring = _Wiring(run, setup, stack)
        await wiring.start_tracing()
        if run.suite.config.server:
            from evalgate.targets.server import running_server

            await stack.enter_async_context(running_server(run.suite.config.server, wiring.server_runtime("head")))
        graders = await wiring.graders()
        live = await wiring.live_side()
        by_target = await wiring.producers_by_target(graders, live)
        async with wiring.waiting_for_late_spans():
            yield Producers(run, graders, by_target, wiring.external_suites(), live, setup.stored_extra_trials)


def _guard_against_team_code(run: RunContext, stack: AsyncExitStack) -> None:
    """It runs in this process, where it may print a reply or block the event loop."""
    if not any(eval_.script or eval_.functions for eval_ in run.suite.evals):
        return
    from evalgate.python.output import prints_through
    from evalgate.python.script import interrupting_blocked

    def is_overdue() -> bool:
        return run.runtime.seconds_left < 0 or run.machine.cancellation.cause is not None

    stack.enter_context(prints_through(run.machine.console, private=run.runtime.private))
    stack.enter_context(interrupting_blocked(is_overdue))


class _Wiring:
    def __init__(self, run: RunContext, setup: Setup, stack: AsyncExitStack) -> None:
        self._run = run
        self._setup = setup
        self._stack = stack
        self._foundry: Foundry | None = None
        self._judge_model: ModelClient | None = None
        self._tracing: Tracing | None = None
        self._late_calls: LateCalls | None = None

    async def start_tracing(self) -> None:
        """Before any app starts, so that the last look at late spans comes after each has stopped."""
        sides: dict[Side, Mapping[str, Target]] = {
            "head": self._called(self._run.suite.targets),
            "baseline": self._called(self._setup.baseline_targets),
        }
        if not any(target.config.traces for targets in sides.values() for target in targets.values()):
            return
        from evalgate.producers.late_calls import LateCalls
        from evalgate.traces.tracing import Tracing

        self._tracing = await self._stack.enter_async_context(aclosing(Tracing()))
        self._late_calls = LateCalls(self._run, self._tracing)
        self._stack.callback(self._late_calls.take_last_look)
        for side, targets in sides.items():
            await self._tracing.add_side(side, targets, self._run.suite.config.server)

    def waiting_for_late_spans(self) -> AbstractAsyncContextManager[None]:
        if self._late_calls:
            return self._late_calls.waiting_at_the_end()
        return nullcontext()

    def server_runtime(self, side: Side) -> Runtime:
        if self._tracing:
            return self._tracing.server_runtime(side, self._run.runtime)
        return self._run.runtime

    async def graders(self) -> Graders:
        """Builds the graders that call something. Local checks need no grader."""
        suite = self._run.suite
        graders: dict[GraderName, Grader] = {"code": TeamCode()}
        if not self._setup.with_models:
            return graders
        if uses_foundry(suite):
            from evalgate.foundry.service import Foundry

            self._foundry = await self._stack.enter_async_context(Foundry(self._run, self._setup.baseline_targets))
            if suite.uses("evaluator"):
                graders["evaluator"] = await self._foundry.evaluators()
        self._judge_model = self._connect_judge()
        if self._judge_model:
            self._stack.push_async_callback(self._judge_model.aclose)
            graders["judge"] = Judge(self._judge_model)
        embeddings = suite.config.embeddings
        if embeddings and embeddings.url:
            from evalgate.grading.similarity import Similarity

            client = client_for(embeddings, self._run.runtime, "/embeddings")
            graders["embeddings"] = Similarity(embeddings, await self._stack.enter_async_context(aclosing(client)))
        return graders

    def _connect_judge(self) -> ModelClient | None:
        judge = self._run.suite.config.judge
        if judge and judge.url:
            return ModelClient.at_url(judge, self._run.runtime)
        if self._foundry:
            return self._foundry.judge_model()
        return None

    async def producers_by_target(self, graders: Graders, live: "LiveSideRunner | None") -> dict[str, Producer]:
        run = self._run
        heads = self._connect_agents("head", run.suite.targets)
        agents: Agents = {"head": heads, "baseline": live.agents if live else {}}
        conversations: Producer = Conversations(run, agents, graders, self._judge_model)
        if self._late_calls:
            conversations = self._late_calls.after_each_round_of(conversations)
        producers: dict[str, Producer] = {}
        for name, target in run.suite.called_targets.items():
            if name in self._setup.answers:
                producers[name] = StoredAnswers(run, self._setup.answers[name], graders)
            elif not target.calls_agent:
                producers[name] = StoredAnswers(run, answer_in_row, graders)
            elif self._foundry and target.in_cloud:
                producers[name] = await self._foundry.cloud_runs(graders)
            else:
                producers[name] = conversations
        return producers

    async def live_side(self) -> "LiveSideRunner | None":
        for baseline in self._setup.baselines:
            if isinstance(baseline, LiveBaseline) and baseline.targets:
                from evalgate.run.live_side import LiveSideRunner

                connect_agents = partial(self._connect_agents, "baseline")
                for_server = self.server_runtime("baseline")
                runner = LiveSideRunner(baseline, self._run, connect_agents, self._stack, for_server)
                self._stack.callback(runner.note_edited_files)
                if not baseline.starts_late:  # so that a set-up that cannot work is refused before anything is paid for
                    await runner.start()
                return runner
        return None

    def _called(self, targets: Mapping[str, Target]) -> dict[str, Target]:
        called = {}
        for name in self._run.suite.called_targets:
            if name in targets and targets[name].calls_agent and name not in self._setup.answers:
                called[name] = targets[name]
        return called

    def _connect_agents(self, side: Side, targets: Mapping[str, Target]) -> dict[str, Agent]:
        agents = {}
        for name, target in self._called(targets).items():
            if self._tracing:
                agent = self._connect_agent(target, self._tracing.agent_runtime(side, target, self._run.runtime))
                agents[name] = self._tracing.traced(side, target, agent)
            else:
                agents[name] = self._connect_agent(target, self._run.runtime)
            self._stack.push_async_callback(agents[name].aclose)
        return agents

    def _connect_agent(self, target: Target, runtime: Runtime) -> Agent:
        if self._foundry and on_foundry(target):
            return self._foundry.agent(target)
        assert isinstance(target.protocol, AgentProtocol)
        runtime = replace(runtime, folder=target.folder.absolute(), tree=target.tree)
        return target.protocol.connect(runtime)

    def external_suites(self) -> "dict[str, ExternalRuns]":
        producers = {}
        for eval_ in self._run.suite.external_suites:
            from evalgate.producers.external.producer import ExternalRuns

            producers[eval_.id] = ExternalRuns(self._run, eval_)
            self._stack.push_async_callback(producers[eval_.id].aclose)
        return producers
