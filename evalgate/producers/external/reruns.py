"""Runs a case again without the rest of its suite, as far as it is seen to fare there as it does in the suite.

A check may fail only after another test has run, or pass only then. Flakiness shows in both settings.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from evalgate.base.outcome import Outcome
from evalgate.config.runtime import Runtime
from evalgate.gate.scheduling import Pace
from evalgate.producers.external.tool import Order, Results, Tool

Ending = frozenset[str] | None  # the ids of the checks that a trial failed; None if it was not graded
Endings = dict[str | None, dict[str, set[Ending]]]  # by URL and case


def ending_of(outcome: Outcome) -> Ending:
    failed = frozenset(check.id for check in outcome.checks if check.passed is False and not check.soft)
    if not failed and (outcome.fault or outcome.skip_reason is not None):
        return None
    return failed


class SelectiveTool(Tool):
    """A tool that can run some of its cases."""

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        super().__init__(arguments, runtime)
        self.is_interdependent = False  # known to be, so that it always runs whole
        self.is_independent = False  # known to be, so that no case need prove it
        self._in_suite: Endings = defaultdict(lambda: defaultdict(set))
        self._alone: Endings = defaultdict(lambda: defaultdict(set))
        self._needing_suite: set[str] = set()

    @abstractmethod
    async def run_first(self, order: Order, results: Results) -> None: ...

    @abstractmethod
    async def run_whole(self, url: str | None, times: int, results: Results) -> None:
        """At least once, and at most so many times."""

    @abstractmethod
    async def run_only(self, url: str | None, trials: Mapping[str, int], results: Results) -> None: ...

    @property
    def pace(self) -> Pace:
        return "whole" if self.is_interdependent or self._needing_suite else "batch"

    def note_whole_run(self, url: str | None, endings: Mapping[str, Ending]) -> None:
        """A tool calls it for each run of all its cases."""
        for name, ending in endings.items():
            self._in_suite[url][name].add(ending)

    async def run(self, order: Order, results: Results) -> None:
        url, trials = order.url, order.trials
        if trials is None:
            await self.run_first(order, results)
            return
        if not self._may_run_alone(url, trials):
            await self.run_whole(url, 1, results)
        elif self._spares_nothing(url, trials):
            await self.run_whole(url, min(trials.values()), results)
        else:
            await self._run_alone(url, trials, results)
            if not self._may_run_alone(url, trials):
                await self.run_whole(url, 1, results)

    def _may_run_alone(self, url: str | None, names: Collection[str]) -> bool:
        if self.is_interdependent or not self._needing_suite.isdisjoint(names):
            return False
        return self.is_independent or all(name in self._in_suite[url] for name in names)

    def _spares_nothing(self, url: str | None, names: Collection[str]) -> bool:
        """Whether every case is wanted that has ever been graded."""
        if self.is_independent:
            return False
        return all(name in names or endings == {None} for name, endings in self._in_suite[url].items())

    async def _run_alone(self, url: str | None, trials: Mapping[str, int], results: Results) -> None:
        """A case's outcomes are held back until it has ended alone as it has in the suite."""
        alone = Results()
        alone.on_progress = pass_on = partial(self._pass_on, url, alone, results)
        try:
            await self.run_only(url, trials, alone)
        finally:
            pass_on()
        if any(alone.outcomes.values()) and not self.is_interdependent:
            # This run is no trial: it would count only where it repeats a failure, and so make noise look worse.
            await self.run_whole(url, 1, Results())
            pass_on()
        for name in trials:
            if name not in alone.outcomes or alone.outcomes[name]:  # it was not found, or is still held back
                self._needing_suite.add(name)

    def _pass_on(self, url: str | None, alone: Results, results: Results) -> None:
        results.plan = alone.plan or results.plan
        for name, outcomes in alone.outcomes.items():
            self._alone[url][name].update(map(ending_of, outcomes))
            agrees = self.is_independent or _agree(self._alone[url][name], self._in_suite[url].get(name, set()))
            if agrees and not self.is_interdependent:
                results.outcomes[name] += outcomes
                outcomes.clear()
        results.report()


def _agree(alone: set[Ending], in_suite: set[Ending]) -> bool:
    """Whether each of a case's checks has had some verdict in both settings."""
    graded_alone = [failed for failed in alone if failed is not None]
    graded_in_suite = [failed for failed in in_suite if failed is not None]
    if not graded_alone:
        return None in in_suite
    if not graded_in_suite:
        return False
    for check in frozenset().union(*graded_alone, *graded_in_suite):
        verdicts_alone = {check in failed for failed in graded_alone}
        if verdicts_alone.isdisjoint(check in failed for failed in graded_in_suite):
            return False
    return True
