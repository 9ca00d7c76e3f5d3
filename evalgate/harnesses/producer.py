"""The producer of an eval that another tool runs. The tool's first run names the cases, and is their first trial."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from evalgate.base.errors import Inconclusive, TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Disposition, Side
from evalgate.config.columns import Columns
from evalgate.config.inheritance import hide_env_file
from evalgate.gate.evidence import CaseKey
from evalgate.harnesses.catalog import TOOLS
from evalgate.harnesses.tool import Order, Results, ToolBroke, distinct
from evalgate.run.context import RunContext
from evalgate.run.engine import Producer
from evalgate.run.plan import Job
from evalgate.suite.types import Case, Eval

_ELIDED = re.compile(r"[^\s'\"]*(?:\.\.\.|…)[^\s'\"]*")  # test runners cut long values short

Waiting = dict[str, deque[Job]]  # by the tool's name for the case


class HarnessRuns(Producer):
    def __init__(self, run: RunContext, eval_: Eval) -> None:
        assert eval_.harness
        self._run = run
        self._eval = eval_
        self._tool = TOOLS[eval_.harness.tool](eval_.harness.arguments, run.runtime)
        self._redactor = run.settings.console.redactor
        for folder in {run.runtime.folder, *(path if path.is_dir() else path.parent for path in eval_.harness.paths)}:
            hide_env_file(folder / ".env", self._redactor)
        self._names: dict[str, str] = {}  # by case id
        self._failures: Counter[tuple[CaseKey, Side, int]] = Counter()
        self._settled: dict[tuple[CaseKey, Side, int], Disposition] = {}
        self._dead_baselines: set[str] = set()  # by target

    async def first_run(self, replan: Callable[[Eval], None]) -> None:
        run, prefix = self._run, f"{self._eval.id}/"
        target = run.suite.targets[self._eval.targets[0]]
        # Of a resumed run.
        tried = (key for key in run.store.evidence.cases() if key[0].startswith(prefix) and key[1] == target.name)
        done = {key[0] for key in tried if (first := run.store.evidence.trials(key).get(1)) and not first.fault}
        order = Order(target.config.url, None, self._filters(), [case.removeprefix(prefix) for case in done])
        results = Results()
        try:
            await self._running(order, results)
        finally:
            if results.plan is not None:
                cases = self._cases(results.plan)
                replan(replace(self._eval, cases=cases, runs_whole=self.pace == "whole", unplanned=False))
                planned = (eval_ for eval_ in run.suite.evals if eval_.id == self._eval.id)
                jobs = (Job(eval_, case, target, 1) for eval_ in planned for case in eval_.cases if case.id not in done)
                self._take(self._queued(jobs), results)

    def _filters(self) -> list[str]:
        """The run's own, if each is plainly about the names of this eval's cases."""
        settings, prefix = self._run.settings, f"{self._eval.id}/"
        filters = settings.options.selection.filters or [
            each for each in settings.last_failures if each.startswith(prefix)
        ]
        others = tuple(f"{eval_.id}/" for eval_ in self._run.suite.evals if eval_.id != self._eval.id)
        own = [text for text in filters if text.startswith(prefix) or not text.startswith(others)]
        return [text.removeprefix(prefix) for text in own] if all(text.startswith(prefix) for text in own) else []

    def _cases(self, plan: dict[str, str]) -> tuple[Case, ...]:
        shown = ("".join(each if each.isprintable() else " " for each in self._redactor.text(name)) for name in plan)
        self._names = {f"{self._eval.id}/{own}": name for own, name in zip(distinct(shown), plan, strict=True)}
        return tuple(Case(case_id, plan[name], row=Columns({})) for case_id, name in self._names.items())

    def _queued(self, jobs: Iterable[Job]) -> Waiting:
        waiting: Waiting = defaultdict(deque)
        for job in jobs:
            waiting[self._names[job.case.id]].append(job)
        return waiting

    async def produce(self, jobs: Sequence[Job]) -> None:
        sides = defaultdict(list)
        for job in (job for job in jobs if _trial(job) not in self._settled):
            sides[job.side, job.target.name].append(job)
        for own in sides.values():
            await self._until_settled(own)
        for job in jobs:
            self._run.progress.advance(self._settled.pop(_trial(job)))

    async def _until_settled(self, jobs: Sequence[Job]) -> None:
        side, target, waiting = jobs[0].side, jobs[0].target, self._queued(jobs)
        while waiting and not (side == "baseline" and target.name in self._dead_baselines):
            order, results = Order(target.config.url, {name: len(own) for name, own in waiting.items()}), Results()
            try:
                await self._running(order, results)
            except Inconclusive as broke:
                if side == "head":
                    raise
                self._dead_baselines.add(target.name)
                self._run.note(f"The baseline excuses nothing that it has not graded: {broke}")
            finally:
                unreported = self._take(waiting, results)
            if side == "head" and (unknown := sorted((results.plan or {}).keys() - set(self._names.values()))):
                found = f"eval `{self._eval.id}` has a test now that its first run lacked: `{unknown[0]}`"
                raise Inconclusive(f"{found}. Give its tests the same names in every run")
            self._give_up_on([job for name in unreported for job in waiting.pop(name)])
        self._give_up_on([job for own in waiting.values() for job in own])

    async def _running(self, order: Order, results: Results) -> None:
        self._run.progress.waiting_for = f"the tool of eval `{self._eval.id}`"
        try:
            await self._tool.run(order, results)
        except ToolBroke as broke:
            raise Inconclusive(f"eval `{self._eval.id}`: {broke}") from None
        finally:
            self._run.progress.waiting_for = None
            self.pace = self._tool.pace

    def _take(self, waiting: Waiting, results: Results) -> list[str]:
        """Records the outcomes that jobs wait for. Returns the cases that got none."""
        unreported = []
        for name, jobs in list(waiting.items()):
            is_same = (results.plan or {}).get(name) == jobs[0].case.digest
            outcomes = results.outcomes.get(name, []) if is_same else []
            unreported += [] if outcomes else [name]
            for outcome in outcomes[: len(jobs)]:
                job = jobs.popleft()
                jobs.extend([] if self._record(job, outcome) else [job])
            if not jobs:
                del waiting[name]
        return unreported

    def _give_up_on(self, jobs: Sequence[Job]) -> None:
        fault = TryFailed("bad_reply", "the tool did not report this test as its first run defined it").fault
        for job in jobs:
            self._record(job, Outcome(fault=fault))

    def _record(self, job: Job, outcome: Outcome) -> bool:
        """Whether that settles its trial."""
        gate = self._run.suite.gate
        # A score that is no number matters only where a mean would miss it.
        gated = {*(each.metric for each in gate.thresholds), *(each.figure for each in gate.watch)}
        checks = [each for each in outcome.checks if each.passed is not None or not each.soft or each.name in gated]
        attempt = self._run.recorder.record(job, self._without_cut_secrets(replace(outcome, checks=checks)))
        if attempt.disposition == "infrastructure_failure" and attempt.fault and attempt.fault.retryable:
            self._failures[_trial(job)] += 1
            if self._failures[_trial(job)] <= job.eval.retries:
                return False
        self._settled[_trial(job)] = attempt.disposition
        return True

    def _without_cut_secrets(self, outcome: Outcome) -> Outcome:
        def clean(text: str | None) -> str | None:
            return text and _ELIDED.sub(lambda cut: self._redactor.pieces(cut[0]), self._redactor.text(text))

        if not self._redactor:
            return outcome
        checks = [
            each.model_copy(update={"actual": clean(each.actual), "reason": clean(each.reason)})
            for each in outcome.checks
        ]
        fault = outcome.fault and outcome.fault.model_copy(update={"detail": clean(outcome.fault.detail)})
        return replace(outcome, checks=checks, fault=fault)

    async def aclose(self) -> None:
        await self._tool.aclose()


def _trial(job: Job) -> tuple[CaseKey, Side, int]:
    return job.key, job.side, job.trial
