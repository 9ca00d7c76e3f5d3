"""The producer of an external suite. Its tool's first run discovers the cases, and is their first trial."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import AttemptFailed, Inconclusive, UsageError
from evalgate.base.manifest import LiveSide
from evalgate.base.outcome import Outcome
from evalgate.base.records import Disposition, Side
from evalgate.base.redaction import Redactor
from evalgate.base.text import unique_names
from evalgate.config.columns import Columns
from evalgate.config.runtime import Runtime, hide_env_file
from evalgate.gate.evidence import CaseKey
from evalgate.producers.external.base_suite import BaseSuite
from evalgate.producers.external.junit import Junit
from evalgate.producers.external.promptfoo import Promptfoo
from evalgate.producers.external.pytest import Pytest
from evalgate.producers.external.tool import Order, Results, Tool, ToolBroke
from evalgate.producers.producer import Producer, RunContext
from evalgate.store.resume import START_ANEW
from evalgate.suite.plan import Trial
from evalgate.suite.selection import selected
from evalgate.suite.types import Case, Eval, ExternalSuite, Suite

TOOLS: dict[str, type[Tool]] = {"promptfoo": Promptfoo, "pytest": Pytest, "junit": Junit}
_ELIDED = re.compile(r"[^\s'\"]*(?:\.\.\.|…)[^\s'\"]*")  # test runners cut long values short

Waiting = dict[str, deque[Trial]]  # by the tool's name for the case
TrialKey = tuple[CaseKey, Side, int]


class ExternalRuns(Producer):
    def __init__(self, run: RunContext, eval_: Eval) -> None:
        assert eval_.external
        self._run = run
        self._eval = eval_
        self._prefix = f"{eval_.id}/"  # of its cases' ids
        self._target = run.suite.targets[eval_.targets[0]]  # of its first run
        self._tool = TOOLS[eval_.external.tool](eval_.external.arguments, run.runtime)
        self._redactor = run.machine.console.redactor
        self._first_results = Results()
        self._names: dict[str, str] = {}  # the tool's, by case id
        self._failures: Counter[TrialKey] = Counter()
        self._finished: dict[TrialKey, Disposition] = {}
        self._dead_baselines: set[str] = set()  # by target
        self._digests: dict[str, str] = {}  # by the tool's name
        self._base: BaseSuite | None = None  # if the baseline has the tests in a version of its own

        hide_env_file(run.runtime.folder / ".env", self._redactor)
        for path in eval_.external.paths:
            folder = path if path.is_dir() else path.parent
            hide_env_file(folder / ".env", self._redactor)

    async def run_first(self) -> None:
        """However it ends, `with_discovered_cases` then has what it found."""
        done = [case.removeprefix(self._prefix) for case in self._done_before()]
        order = Order(self._target.config.url, None, self._filters(), done)
        await self._run_tool(self._tool.run(order, self._first_results))

    def with_discovered_cases(self, suite: Suite) -> Suite:
        """Records the first run's results, of the cases that are selected."""
        if self._first_results.plan is None:
            return suite
        self._digests = self._first_results.plan
        cases = self._cases(self._digests)
        discovered = replace(self._eval, cases=cases, runs_whole=self.pace == "whole", undiscovered=False)
        evals = {eval_.id: eval_ for eval_ in suite.evals} | {discovered.id: discovered}
        suite = selected(replace(suite, evals=tuple(evals.values())))

        done = self._done_before()
        for eval_ in suite.evals:
            if eval_.id == discovered.id:
                self._refuse_edited_cases(eval_)
                trials = [Trial(eval_, case, self._target, 1) for case in eval_.cases if case.id not in done]
                self._record_results(self._queued(trials), self._first_results)
        self._first_results = Results()
        return suite

    async def discover_base(self, external: ExternalSuite, runtime: Runtime, url: str | None) -> LiveSide:
        """Runs the base branch's version once, to learn which cases it lacks or defines otherwise.

        Raises Inconclusive.
        """
        self._base = base = BaseSuite(TOOLS[external.tool](external.arguments, runtime), self._digests)
        await self._run_tool(base.discover(url, self._filters()))
        lacking = tuple(case for case, name in self._names.items() if not base.has(name))
        edited = tuple(case for case, name in self._names.items() if base.defines_otherwise(name))
        return LiveSide(new=lacking, edited=edited, unavailable=lacking)

    @property
    def case_ids(self) -> tuple[str, ...]:
        return tuple(self._names)

    def _done_before(self) -> set[str]:
        """The cases whose first trial a resumed run already has."""
        evidence, done = self._run.store.evidence, set()
        for case, target in evidence.cases():
            if case.startswith(self._prefix) and target == self._target.name:
                first = evidence.trials((case, target)).get(1)
                if first and not first.fault:
                    done.add(case)
        return done

    def _refuse_edited_cases(self, eval_: Eval) -> None:
        store, digests = self._run.store, {case.id: case.digest for case in eval_.cases}
        for key in store.evidence.cases():
            if not key[0].startswith(self._prefix):
                continue
            recorded = store.read(store.evidence.attempts(key)[0].id).case
            if recorded.eval == eval_.id and digests.get(recorded.id) != recorded.digest:
                cause = f"cannot be resumed, since case `{recorded.id}` has been edited or removed"
                raise UsageError(cause, START_ANEW, where=store.folder)

    def _filters(self) -> list[str]:
        """The run's own, if each is plainly about the names of this eval's cases."""
        suite = self._run.suite
        texts = suite.selection.filters or [case for case in suite.last_failures if case.startswith(self._prefix)]
        other_prefixes = tuple(f"{eval_.id}/" for eval_ in suite.evals)
        filters = []
        for text in texts:
            if text.startswith(self._prefix):
                filters.append(text.removeprefix(self._prefix))
            elif not text.startswith(other_prefixes):
                return []
        return filters

    def _cases(self, digests: Mapping[str, str]) -> tuple[Case, ...]:
        shown = unique_names(_printable(self._redactor.text(name)) for name in digests)
        self._names = {self._prefix + own: name for own, name in zip(shown, digests, strict=True)}
        return tuple(Case(case_id, digests[name], row=Columns({})) for case_id, name in self._names.items())

    def _queued(self, trials: Iterable[Trial]) -> Waiting:
        waiting: Waiting = defaultdict(deque)
        for trial in trials:
            waiting[self._names[trial.case.id]].append(trial)
        return waiting

    async def produce(self, trials: Sequence[Trial]) -> None:
        by_deployment = defaultdict(list)
        for trial in trials:
            if _key_of(trial) not in self._finished:
                by_deployment[trial.side, trial.target.name].append(trial)
        for share in by_deployment.values():
            await self._run_until_finished(share)
        for trial in trials:
            self._run.progress.advance(self._finished.pop(_key_of(trial)))

    async def _run_until_finished(self, trials: Sequence[Trial]) -> None:
        side, target = trials[0].side, trials[0].target
        waiting = self._queued(trials)
        tool = self._base if side == "baseline" and self._base else self._tool
        while waiting and not (side == "baseline" and target.name in self._dead_baselines):
            order = Order(target.config.url, {name: len(queue) for name, queue in waiting.items()})
            results = Results()
            try:
                await self._run_tool(tool.run(order, results))
            except Inconclusive as error:
                if side == "head":
                    raise
                self._dead_baselines.add(target.name)
                self._run.note(f"The baseline excuses nothing that it has not graded: {error}")
            finally:
                unreported = self._record_results(waiting, results)
            if side == "head":
                self._refuse_new_tests(results)
            for name in unreported:
                self._give_up_on(waiting.pop(name))
        for queue in waiting.values():
            self._give_up_on(queue)

    def _refuse_new_tests(self, results: Results) -> None:
        unknown = sorted(set(results.plan or ()) - set(self._names.values()))
        if unknown:
            cause = f"eval `{self._eval.id}` has a test now that its first run lacked: `{unknown[0]}`"
            raise Inconclusive(cause, "Give its tests the same names in every run")

    async def _run_tool(self, run: Awaitable[None]) -> None:
        self._run.progress.waiting_for = f"the tool of eval `{self._eval.id}`"
        try:
            await run
        except ToolBroke as error:
            raise Inconclusive.of([replace(error.problems[0], where=f"eval `{self._eval.id}`")]) from None
        finally:
            self._run.progress.waiting_for = None
            self.pace = self._tool.pace

    def _record_results(self, waiting: Waiting, results: Results) -> list[str]:
        """Records the outcomes that trials wait for. Returns the names of the cases that got none."""
        unreported = []
        digests = results.plan or {}
        for name, queue in list(waiting.items()):
            outcomes = results.outcomes.get(name)
            if not outcomes or digests.get(name) != queue[0].case.digest:
                unreported.append(name)
                continue
            for outcome in outcomes[: len(queue)]:
                trial = queue.popleft()
                if not self._record(trial, outcome):
                    queue.append(trial)
            if not queue:
                del waiting[name]
        return unreported

    def _give_up_on(self, trials: Iterable[Trial]) -> None:
        fault = AttemptFailed("bad_reply", "the tool did not report this test as its first run defined it").fault
        for trial in trials:
            self._record(trial, Outcome(fault=fault))

    def _record(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether that finishes its trial."""
        attempt = self._run.recorder.record(trial, self._cleaned(outcome))
        key = _key_of(trial)
        if attempt.disposition == "infrastructure_failure" and attempt.fault and attempt.fault.retryable:
            self._failures[key] += 1
            if self._failures[key] <= trial.eval.retries:
                return False
        self._finished[key] = attempt.disposition
        return True

    def _cleaned(self, outcome: Outcome) -> Outcome:
        """With an id for each check, and no piece of a secret that the tool cut short."""
        averaged = self._run.suite.gate.averaged_figures
        ids = unique_names(check.name for check in outcome.checks)
        checks = []
        for check_id, check in zip(ids, outcome.checks, strict=True):
            # A score that is no number matters only where a mean would miss it.
            if check.passed is None and check.soft and check.name not in averaged:
                continue
            actual, reason = _redacted(check.actual, self._redactor), _redacted(check.reason, self._redactor)
            checks.append(check.model_copy(update={"id": check_id, "actual": actual, "reason": reason}))
        fault = outcome.fault
        if fault:
            fault = fault.model_copy(update={"detail": _redacted(fault.detail, self._redactor)})
        return replace(outcome, checks=checks, fault=fault)

    async def aclose(self) -> None:
        await self._tool.aclose()
        if self._base:
            await self._base.tool.aclose()


def _key_of(trial: Trial) -> TrialKey:
    return trial.key, trial.side, trial.number


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


def _redacted(text: str | None, redactor: Redactor) -> str | None:
    if not (text and redactor):
        return text
    return _ELIDED.sub(lambda cut: redactor.pieces(cut[0]), redactor.text(text))
