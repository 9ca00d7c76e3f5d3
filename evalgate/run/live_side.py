"""Brings up a live baseline when it is first needed, and keeps in the manifest what is learnt of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from evalgate.base.errors import Inconclusive
from evalgate.base.manifest import Flaw, LiveSide
from evalgate.baseline.live import LiveBaseline
from evalgate.config.runtime import Runtime
from evalgate.producers.producer import RunContext
from evalgate.suite.plan import Trial
from evalgate.targets.agent import Agent
from evalgate.targets.target import Target

if TYPE_CHECKING:
    from evalgate.producers.external.producer import ExternalRuns

Connect = Callable[[Mapping[str, Target]], dict[str, Agent]]


class LiveSideRunner:
    def __init__(
        self, baseline: LiveBaseline, run: RunContext, connect: Connect, stack: AsyncExitStack, for_server: Runtime
    ) -> None:
        self.baseline = baseline
        self.agents: dict[str, Agent] = {}  # by target, once it is started
        self._run = run
        self._connect = connect
        self._stack = stack
        self._for_server = for_server
        self._is_started = False
        self._discovered: set[str] = set()  # evals

    @property
    def _side(self) -> LiveSide:
        return self._run.store.manifest.execution.live_side or self.baseline.side

    async def start(self) -> None:
        if self._is_started or self._side.flaw:
            return
        self._is_started = True
        run = self._run
        run.store.update_execution(live_side=await self.baseline.prepare(self._side, run.runtime))
        if not self._side.flaw:
            self.agents.update(self._connect(self.baseline.targets))
            await self.baseline.start(self.agents, self._for_server, run.note, self._stack)

    async def own_trials(self, trials: Sequence[Trial], external_suites: "Mapping[str, ExternalRuns]") -> list[Trial]:
        """These trials of its side as it is asked them, without those that it turns out it cannot be asked."""
        await self.start()
        for trial in trials:
            if trial.eval.external and trial.eval.id not in self._discovered and not self._side.flaw:
                self._discovered.add(trial.eval.id)
                await self._discover(self.baseline.own_trial(trial), external_suites[trial.eval.id])
        if self._side.flaw:
            return []
        unavailable = set(self._side.unavailable)
        return [self.baseline.own_trial(trial) for trial in trials if trial.case.id not in unavailable]

    def note_edited_files(self) -> None:
        """Which files an eval in Python attaches is known once it has run."""
        store = self._run.store
        if edited := self.baseline.edited_by_files(store.evidence.attached_in_code):
            found = LiveSide(flaw=self._side.flaw, edited=tuple(sorted(edited)))
            store.update_execution(live_side=_together(self._side, found))

    def note_lacking_files(self) -> None:
        """An answer to a message without its file excuses nothing. Until `install` has run, it may yet build them."""
        store = self._run.store
        if self._is_started and (lacking := tuple(self.baseline.lacking_files(store.evidence.attached_in_code))):
            found = LiveSide(flaw=self._side.flaw, new=lacking, unavailable=lacking)
            store.update_execution(live_side=_together(self._side, found))

    async def _discover(self, trial: Trial, producer: "ExternalRuns") -> None:
        own = self.baseline.own_external_suite(trial.eval)
        if own is None:
            return
        external, is_in_its_config = own
        runtime = self.baseline.runtime_of(self._run.runtime)
        try:
            found = await producer.discover_base(external, runtime, trial.target.config.url)
        except Inconclusive as error:
            self._run.machine.console.warn(f"on the baseline, {error}")
            found = LiveSide(new=producer.case_ids, unavailable=producer.case_ids)
            if is_in_its_config:
                cause = self._run.machine.console.redactor.error_text(error.problems[0].headline)
                advice = "Set `install` in the config to a command that prepares the base branch's files for it"
                found = LiveSide(flaw=Flaw(cause=cause, advice=advice))
        self._run.store.update_execution(live_side=_together(self._side, found))


def _together(side: LiveSide, found: LiveSide) -> LiveSide:
    return side.with_cases_of([side, found]).model_copy(update={"flaw": found.flaw})
