"""The producer of an external suite. Its tool's first run discovers the cases, and is their first trial."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from evalgate.base import limits
from evalgate.base.errors import AttemptFailed, Inconclusive, UsageError
from evalgate.base.manifest import LiveSide
from evalgate.base.outcome import Outcome
from evalgate.base.records import Disposition, Side
from evalgate.base.redaction import Redactor
from evalgate.base.text import counted, unique_names
from evalgate.config.columns import Columns
from evalgate.config.runtime import Runtime, hide_env_file
from evalgate.gate.evidence import CaseKey
from evalgate.producers.external.base_suite import BaseSuite
from evalgate.producers.external.junit import Junit
from evalgate.producers.external.lost import lost_tests
from evalgate.producers.external.promptfoo import Promptfoo
from evalgate.producers.external.pytest import Pytest
from evalgate.producers.external.tool import Order, Results, Tool, ToolBroke
from evalgate.producers.producer import Producer, RunContext
from evalgate.store.resume import START_ANEW
from evalgate.suite.matching import KnownCase
from evalgate.suite.plan import Trial
from evalgate.suite.selection import selected
from evalgate.suite.types import Case, Eval, ExternalSuite, Suite
from evalgate.targets.target import Target

TOOLS: dict[str, type[Tool]] = {"promptfoo": Promptfoo, "pytest": Pytest, "junit": Junit}
_NO_COLUMNS = Columns({})
_ADVICE_ON_LOST = "Give them what they need, or mark them as skipped and remove them in a later change"
_UNDECIDED = (None, "infrastructure_failure")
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
        self._first = Results(on_progress=self._record_first_results)
        self._first_trials: Waiting | None = None  # those that await the first run, once it has named its cases
        self._cases: dict[str, Case] = {}  # by the tool's name
        self._lost: dict[str, str] = {}  # by case id, why a test that the baseline has did not run
        self._names: dict[str, str] = {}  # the tool's, by case id
        self._selected: set[str] = set()  # case ids
        self._failures: Counter[TrialKey] = Counter()
        self._finished: dict[TrialKey, Disposition] = {}
        self._dead_baselines: set[str] = set()  # by target
        self._base: BaseSuite | None = None  # if the baseline has the tests in a version of its own

        hide_env_file(run.runtime.folder / ".env", self._redactor)
        for path in eval_.external.paths:
            folder = path if path.is_dir() else path.parent
            hide_env_file(folder / ".env", self._redactor)

    async def run_first(self) -> None:
        """However it ends, `with_discovered_cases` then has what it found."""
        done = []
        if self._eval.id not in self._run.store.manifest.execution.whole_suites:
            done = [case.removeprefix(self._prefix) for case in self._done_before()]
        order = Order(self._target.config.url, None, self._filters(), done)
        await self._run_tool(self._tool.run(order, self._first))

    def with_discovered_cases(self, suite: Suite) -> Suite:
        """Records the rest of the first run's results, of the cases that are selected."""
        if self._first.plan is None:
            return suite
        self._record_first_results()
        self._first_trials = {}
        self._first.outcomes.clear()
        return self._with_cases(suite)

    def _with_cases(self, suite: Suite) -> Suite:
        repeats = self._eval.repeats
        if self._eval.min_passes is None:
            repeats = min(max(repeats, self._first.repeats), limits.REPEATS)
        self._eval = replace(
            self._eval,
            cases=tuple(self._cases.values()),
            repeats=repeats,
            runs_whole=self._tool.pace == "whole",
            undiscovered=False,
        )
        evals = {eval_.id: eval_ for eval_ in suite.evals} | {self._eval.id: self._eval}
        return selected(replace(suite, evals=tuple(evals.values())))

    def _record_first_results(self) -> None:
        """As they come, so that a kill loses none."""
        results, store = self._first, self._run.store
        if results.plan is None:
            return
        if self._first_trials is None:
            self._first_trials = self._begin_first_trials(results.plan)
        whole_suites = store.manifest.execution.whole_suites
        if (results.interdependent or results.objection) and self._eval.id not in whole_suites:
            store.update_execution(whole_suites=(*whole_suites, self._eval.id))

        if self._tool.pace == "whole":
            self._overturn_passes(results, self._target, 1, self._first_trials)
        retried = {name: results.retried.pop(name) for name in list(results.retried) if name in self._first_trials}
        results.retried.clear()
        self._record_results(self._first_trials, results)
        # A runner retries only what failed, so its tries are no fresh trials that a comparison could use.
        if self._eval.repeats == 1 and store.manifest.plan.baseline is None:
            for name, outcomes in retried.items():
                self._record_retries(name, outcomes)

    def _begin_first_trials(self, digests: Mapping[str, str]) -> Waiting:
        for name, shown in zip(digests, unique_names(map(self._shown, digests)), strict=True):
            self._add_case(name, self._prefix + shown, digests[name])
        details = {case.id: case.details for case in self._cases.values() if case.details}
        store = self._run.store
        trials = []
        for eval_ in self._with_cases(self._run.suite).evals:
            if eval_.id == self._eval.id:
                self._refuse_edited_cases(eval_)
                self._selected = {case.id for case in eval_.cases}
                for number in range(1, min(self._first.repeats, eval_.repeats) + 1):
                    trials += [Trial(eval_, case, self._target, number) for case in eval_.cases]
        if details:
            store.update_execution(case_details=store.manifest.execution.case_details | details)
        return self._queued(trial for trial in trials if self._disposition_of(trial) in _UNDECIDED)

    def _add_case(self, name: str, case_id: str, digest: str) -> None:
        self._names[case_id] = name
        self._cases[name] = Case(case_id, digest, row=_NO_COLUMNS, details=self._first.details.get(name))

    def _shown(self, name: str) -> str:
        return _printable(self._redactor.text(name))

    def _record_retries(self, name: str, outcomes: Sequence[Outcome]) -> None:
        case = self._cases[name]
        if len(self._run.store.evidence.trials((case.id, self._target.name))) == 1:
            graded = [outcome for outcome in outcomes if outcome.checks]
            for number, outcome in enumerate(graded[: limits.REPEATS], 2):
                self._run.recorder.record(Trial(self._eval, case, self._target, number), self._cleaned(outcome))

    @property
    def has_gaps(self) -> bool:
        """Whether its first run shows signs of tests that it lacks."""
        return bool(self._first.gaps)

    @property
    def has_skips(self) -> bool:
        return bool(self._first.skipped)

    def with_lost_tests(self, suite: Suite, graded_on_baseline: Iterable[KnownCase]) -> Suite:
        """With the cases that the baseline graded and that did not run here, though nobody removed or skipped them."""
        graded = {case.id.removeprefix(self._prefix): case for case in graded_on_baseline}
        here = {case.id.removeprefix(self._prefix): case for case in self._cases.values()}
        for name, cause in lost_tests(graded, here, self._first, self._tool).items():
            self._lost[self._prefix + name] = cause
            if name not in here:
                self._add_case(name, self._prefix + name, graded[name].digest)
                if self._base:
                    self._base.add_lost(name, graded[name].digest)
        if not self._lost:
            return suite
        suite = self._with_cases(suite)
        lost = sum(case.id in self._lost for eval_ in suite.evals for case in eval_.cases)
        if lost and not self._first.objection:  # no `max_infrastructure_rate` allows these, since they are no chance
            cause = f"{counted(lost, 'test')} that the baseline graded did not run"
            self._first.objection = ToolBroke(cause, _ADVICE_ON_LOST)
        return suite

    async def discover_base(self, external: ExternalSuite, runtime: Runtime, url: str | None) -> LiveSide:
        """Runs the base branch's version once, to learn which cases it lacks or defines otherwise.

        Raises Inconclusive.
        """
        self._base = base = BaseSuite(TOOLS[external.tool](external.arguments, runtime), self._first)
        await self._run_tool(base.discover(url, self._filters()))
        lacking = tuple(case for case, name in self._names.items() if not base.has(name))
        edited = tuple(case for case, name in self._names.items() if base.defines_otherwise(name))
        return LiveSide(new=lacking, edited=edited, unavailable=lacking)

    def graded_on_base(self) -> list[KnownCase]:
        """The cases that `discover_base` saw graded."""
        if self._base is None:
            return []
        return [case._replace(id=self._prefix + self._shown(case.id)) for case in self._base.graded_cases()]

    def raise_objection(self) -> None:
        """Raises Inconclusive. It waits for the last round, so that a regression is still confirmed and named."""
        if self._first.objection:
            raise self._located(self._first.objection)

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

    def _disposition_of(self, trial: Trial) -> Disposition | None:
        last = self._run.store.evidence.trials(trial.key, trial.side).get(trial.number)
        return last.disposition if last else None

    def _refuse_edited_cases(self, eval_: Eval) -> None:
        store, digests = self._run.store, {case.id: case.digest for case in eval_.cases}
        for key in store.evidence.cases():
            graded = [attempt for attempt in store.evidence.attempts(key) if attempt.graded]
            if not (graded and key[0].startswith(self._prefix)):
                continue
            recorded = store.read(graded[0].id).case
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

    def _queued(self, trials: Iterable[Trial]) -> Waiting:
        waiting: Waiting = defaultdict(deque)
        for trial in trials:
            waiting[self._names[trial.case.id]].append(trial)
        return waiting

    async def produce(self, trials: Sequence[Trial]) -> None:
        by_deployment = defaultdict(list)
        for trial in trials:
            if trial.side == "head" and trial.case.id in self._lost:
                self._record_lost(trial)
            elif _key_of(trial) not in self._finished:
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
            results, reported = Results(), set[str]()
            retry = next((queue[0] for queue in waiting.values() if self._disposition_of(queue[0])), None)
            results.on_progress = partial(self._record_round, waiting, results, reported, retry)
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
                self._first.objection = self._first.objection or results.objection
            for name in [name for name in waiting if name not in reported]:
                self._give_up_on(waiting.pop(name))
        for queue in waiting.values():
            self._give_up_on(queue)

    def _record_round(self, waiting: Waiting, results: Results, reported: set[str], retry: Trial | None) -> None:
        """`retry` is a trial that this run of the tool attempts again, if there is one."""
        if retry and retry.side == "head" and self._first.interdependent:
            self._overturn_passes(results, retry.target, retry.number, waiting)
        reported.update(self._record_results(waiting, results))

    def _overturn_passes(self, results: Results, target: Target, number: int, waiting: Waiting) -> None:
        """A test may have passed only because another, whose result it reads, could not run then."""
        for name, outcomes in results.outcomes.items():
            case = self._cases.get(name)
            if case is None or case.id not in self._selected or name in waiting or not outcomes:
                continue
            trial = Trial(self._eval, case, target, number)
            fails = any(check.passed is False and not check.soft for check in outcomes[0].checks)
            if fails and self._disposition_of(trial) == "passed":
                self._run.recorder.record(trial, self._cleaned(outcomes[0]))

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
            raise self._located(error) from None
        finally:
            self._run.progress.waiting_for = None
            self.pace = self._tool.pace

    def _located(self, error: ToolBroke) -> Inconclusive:
        return Inconclusive.of([replace(error.problems[0], where=f"eval `{self._eval.id}`")])

    def _record_results(self, waiting: Waiting, results: Results) -> list[str]:
        """Takes all the outcomes, and records those that trials wait for. Returns the names of their cases."""
        reported = []
        digests = results.plan or {}
        for name in list(results.outcomes):
            outcomes, queue = results.outcomes.pop(name), waiting.get(name)
            if not (outcomes and queue) or digests.get(name) != queue[0].case.digest:
                continue
            reported.append(name)
            for outcome in outcomes[: len(queue)]:
                trial = queue.popleft()
                if not self._record(trial, outcome):
                    queue.append(trial)
            if not queue:
                del waiting[name]
        return reported

    def _record_lost(self, trial: Trial) -> None:
        self._record(trial, Outcome(fault=AttemptFailed("eval_error", self._lost[trial.case.id], source="eval").fault))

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
        ids = unique_names(check.id or check.name for check in outcome.checks)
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
