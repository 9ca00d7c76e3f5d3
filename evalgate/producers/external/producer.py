"""The producer of an external suite. Its tool's first run discovers the cases, and is their first trial."""

from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalgate.base.errors import Inconclusive
from evalgate.base.manifest import LiveSide
from evalgate.base.text import counted
from evalgate.config.runtime import Runtime
from evalgate.config.secrets import hide_env_file
from evalgate.producers.external.base_suite import BaseSuite
from evalgate.producers.external.first_run import FirstRun
from evalgate.producers.external.junit import Junit
from evalgate.producers.external.ledger import Ledger, Waiting
from evalgate.producers.external.lost import lost_tests
from evalgate.producers.external.promptfoo import Promptfoo
from evalgate.producers.external.pytest import Pytest
from evalgate.producers.external.tool import Order, Results, Tool, ToolBroke
from evalgate.producers.producer import Producer, RunContext
from evalgate.suite.external import runtime_for
from evalgate.suite.matching import KnownCase
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, ExternalSuite, Suite

TOOLS: dict[str, type[Tool]] = {"promptfoo": Promptfoo, "pytest": Pytest, "junit": Junit}
_UNREPORTED = "the tool did not report this test as its first run defined it"


class ExternalRuns(Producer):
    def __init__(self, run: RunContext, eval_: Eval) -> None:
        assert eval_.external
        self._run = run
        self._eval = eval_
        self._tool = TOOLS[eval_.external.tool](eval_.external.arguments, runtime_for(eval_.external, run.runtime))
        self._redactor = run.machine.console.redactor
        self._ledger = Ledger(run)
        self._first = FirstRun(run, eval_, self._tool, self._ledger)
        self._lost: dict[str, str] = {}  # by case id, why a test that the baseline graded did not run
        self._objection: ToolBroke | None = None
        self._dead_baselines: set[str] = set()  # by target
        self._base: BaseSuite | None = None  # if the baseline has the tests in a version of its own

        self._folders_of_tests = [(path if path.is_dir() else path.parent).resolve() for path in eval_.external.paths]
        for folder in {self._tool.runtime.folder, *self._folders_of_tests}:
            hide_env_file(folder / ".env", self._redactor, run.machine.environ)

    async def run_first(self) -> None:
        """However it ends, `with_discovered_cases` then has what it found."""
        await self._run_tool(self._tool.run(self._first.order(), self._first.results))
        self._objection = self._first.results.objection
        folder = self._tool.runtime.folder.resolve()
        could_run_elsewhere = any(place != folder for place in (Path.cwd(), *self._folders_of_tests))
        if could_run_elsewhere and self._has_failures():
            self._run.machine.console.say(f"Eval `{self._eval.id}` has failures. {self._tool.where_it_ran}.")

    def _has_failures(self) -> bool:
        self._first.record()
        evidence = self._run.store.evidence
        for key in evidence.cases():
            dispositions = {attempt.disposition for attempt in evidence.attempts(key)}
            if key[0] in self._first.names and not dispositions <= {"passed", "skipped"}:
                return True
        return False

    def with_discovered_cases(self, suite: Suite) -> Suite:
        """Records the rest of the first run's results."""
        if self._first.results.plan is None:
            return suite
        self._first.record()
        return self._first.with_cases(suite)

    async def discover_base(self, external: ExternalSuite, runtime: Runtime, url: str | None) -> LiveSide:
        """Runs the base branch's version once, to learn which cases it lacks or defines otherwise.

        Raises Inconclusive.
        """
        tool = TOOLS[external.tool](external.arguments, runtime_for(external, runtime))
        self._base = base = BaseSuite(tool, self._first.results)
        await self._run_tool(base.discover(url, self._first.filters()))
        lacking = tuple(case for case, name in self._first.names.items() if not base.has(name))
        edited = tuple(case for case, name in self._first.names.items() if base.defines_otherwise(name))
        return LiveSide(new=lacking, edited=edited, unavailable=lacking)

    @property
    def case_ids(self) -> tuple[str, ...]:
        return tuple(self._first.names)

    @property
    def has_gaps(self) -> bool:
        """Whether its first run shows signs of tests that it lacks."""
        return bool(self._first.results.gaps or self._first.results.unreported_titles)

    @property
    def has_skips(self) -> bool:
        return bool(self._first.results.skipped)

    def graded_on_base(self) -> list[KnownCase]:
        """The cases that `discover_base` saw graded."""
        if self._base is None:
            return []
        return [case._replace(id=self._first.id_of(case.id)) for case in self._base.graded_cases()]

    def with_lost_tests(self, suite: Suite, graded_on_baseline: Iterable[KnownCase]) -> Suite:
        """With the cases that the baseline graded and that did not run here, though nobody removed or skipped them."""
        first = self._first
        graded = {case.id.removeprefix(first.prefix): case for case in graded_on_baseline}
        here = {case.id.removeprefix(first.prefix): case for case in first.cases.values()}
        for name, cause in lost_tests(graded, here, first.results, self._tool).items():
            self._lost[graded[name].id] = cause
            if name not in here:
                first.add_case(name, graded[name].id, graded[name].digest)
                if self._base:
                    self._base.add_lost(name, graded[name].digest)
        if not self._lost:
            return suite
        suite = first.with_cases(suite)
        lost = sum(case.id in self._lost for eval_ in suite.evals for case in eval_.cases)
        if lost and not self._objection:  # no `max_infrastructure_rate` allows these, since they are no chance
            advice = "Give them what they need, or mark them as skipped and remove them in a later change"
            self._objection = ToolBroke(f"{counted(lost, 'test')} that the baseline graded did not run", advice)
        return suite

    def raise_objection(self) -> None:
        """Raises Inconclusive. It waits for the last round, so that a regression is still confirmed and named."""
        if self._objection:
            raise self._located(self._objection)

    async def produce(self, trials: Sequence[Trial]) -> None:
        by_deployment = defaultdict(list)
        for trial in trials:
            if trial.side == "head" and trial.case.id in self._lost:
                self._ledger.give_up_on([trial], self._lost[trial.case.id])
            elif not self._ledger.is_finished(trial):
                by_deployment[trial.side, trial.target.name].append(trial)
        for share in by_deployment.values():
            await self._run_until_finished(share)
        for trial in trials:
            self._ledger.hand_in(trial)

    async def _run_until_finished(self, trials: Sequence[Trial]) -> None:
        side, target = trials[0].side, trials[0].target
        waiting = self._first.queued(trials)
        tool = self._base if side == "baseline" and self._base else self._tool
        while waiting and not (side == "baseline" and target.name in self._dead_baselines):
            order = Order(target.config.url, {name: len(queue) for name, queue in waiting.items()})
            reported: set[str] = set()
            results = Results()
            results.on_progress = partial(self._record_so_far, waiting, results, reported, self._retry_among(waiting))
            try:
                await self._run_tool(tool.run(order, results))
            except Inconclusive as error:
                if side == "head":
                    raise
                self._dead_baselines.add(target.name)
                self._run.note(f"The baseline excuses nothing that it has not graded: {error}")
            finally:
                results.report()
            if side == "head":
                self._refuse_new_tests(results)
                if self.pace == "whole":
                    self._first.mark_as_whole()
                self._objection = self._objection or results.objection
            for name in [name for name in waiting if name not in reported]:
                self._ledger.give_up_on(waiting.pop(name), _UNREPORTED)
        for queue in waiting.values():
            self._ledger.give_up_on(queue, _UNREPORTED)

    def _retry_among(self, waiting: Waiting) -> Trial | None:
        """A trial that the tool's next run attempts again."""
        for queue in waiting.values():
            if self._ledger.stored_disposition(queue[0]):
                return queue[0]
        return None

    def _record_so_far(self, waiting: Waiting, results: Results, reported: set[str], retry: Trial | None) -> None:
        if retry and retry.side == "head" and (results.interdependent or self._first.results.interdependent):
            self._first.overturn_passes(results, retry.target, retry.number, waiting)
        reported.update(self._ledger.record_results(waiting, results))

    def _refuse_new_tests(self, results: Results) -> None:
        unknown = sorted(set(results.plan or ()) - self._first.cases.keys())
        if unknown:
            cause = f"eval `{self._eval.id}` has a test now that its first run lacked: `{unknown[0]}`"
            raise Inconclusive(cause, "Give its tests the same names in every run")

    async def _run_tool(self, run: Awaitable[None]) -> None:
        self._run.progress.waiting_for = f"the tool of eval `{self._eval.id}`"
        try:
            await run
        except ToolBroke as error:
            raise self._located(error) from None
        finally:
            self._run.progress.waiting_for = None
            self.pace = self._tool.pace

    def _located(self, error: ToolBroke) -> Inconclusive:
        return Inconclusive.of([replace(error.problems[0], where=f"eval `{self._eval.id}`")])

    async def aclose(self) -> None:
        await self._tool.aclose()
        if self._base:
            await self._base.tool.aclose()
