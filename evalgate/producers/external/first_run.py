"""A tool's first run names the cases of its suite, and is their first trial."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.text import unique_names
from evalgate.config.columns import Columns
from evalgate.producers.external.ledger import Ledger, Waiting
from evalgate.producers.external.tool import Order, Results, Tool
from evalgate.producers.producer import RunContext
from evalgate.store.resume import START_ANEW
from evalgate.suite.plan import Trial
from evalgate.suite.selection import selected
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.target import Target

_NO_COLUMNS = Columns({})
_UNDECIDED = (None, "infrastructure_failure")


class FirstRun:
    def __init__(self, run: RunContext, eval_: Eval, tool: Tool, ledger: Ledger) -> None:
        self.prefix = f"{eval_.id}/"  # of its cases' ids
        self.results = Results(on_progress=self.record)
        self.cases: dict[str, Case] = {}  # by the tool's name
        self.names: dict[str, str] = {}  # the tool's, by case id
        self._run = run
        self._eval = eval_
        self._tool = tool
        self._ledger = ledger
        self._target = run.suite.targets[eval_.targets[0]]
        self._selected: set[str] = set()  # case ids
        self._waiting: Waiting | None = None  # once the tool has named its cases

    def order(self) -> Order:
        done = []
        if self._eval.id not in self._run.store.manifest.execution.whole_suites:
            done = [case.removeprefix(self.prefix) for case in self._done_before()]
        return Order(self._target.config.url, None, self.filters(), done, self._run.suite.gate.max_infrastructure_rate)

    def filters(self) -> list[str]:
        """The run's own, if each is plainly about the names of this eval's cases.

        `failed` gives none, since a test may fail only after the others have run.
        """
        suite = self._run.suite
        other_prefixes = tuple(f"{eval_.id}/" for eval_ in suite.evals)
        filters = []
        for text in suite.selection.filters:
            if text.startswith(self.prefix):
                filters.append(text.removeprefix(self.prefix))
            elif not text.startswith(other_prefixes):
                return []
        return filters

    def record(self) -> None:
        """What the tool has reported so far, of the cases that are selected."""
        results, store = self.results, self._run.store
        if results.plan is None:
            return
        if self._waiting is None:
            self._waiting = self._begin(results.plan)
        runs_whole = self._tool.pace == "whole" or results.keeps_state
        if runs_whole or results.interdependent or results.objection:
            self.mark_as_whole()

        if runs_whole:
            self.overturn_passes(results, self._target, 1, self._waiting)
        reported = self._ledger.record_results(self._waiting, results)
        # A runner retries only what failed, so its tries are no fresh trials that a comparison could use.
        if self._eval.repeats == 1 and store.manifest.plan.baseline is None:
            for name in reported:
                self._record_retries(name)

    def mark_as_whole(self) -> None:
        """So that `--resume` does not run only a part of it."""
        whole_suites = self._run.store.manifest.execution.whole_suites
        if self._eval.id not in whole_suites:
            self._run.store.update_execution(whole_suites=(*whole_suites, self._eval.id))

    def with_cases(self, suite: Suite) -> Suite:
        """The suite with those that are selected, in place of the one that stood for them."""
        repeats = self._eval.repeats
        if self._eval.min_passes is None:
            repeats = min(max(repeats, self.results.repeats), limits.REPEATS)
        self._eval = replace(
            self._eval,
            cases=tuple(self.cases.values()),
            repeats=repeats,
            runs_whole=self._tool.pace == "whole",
            undiscovered=False,
        )
        evals = {eval_.id: eval_ for eval_ in suite.evals} | {self._eval.id: self._eval}
        return selected(replace(suite, evals=tuple(evals.values())))

    def add_case(self, name: str, case_id: str, digest: str) -> None:
        self.names[case_id] = name
        self.cases[name] = Case(
            case_id,
            digest,
            row=_NO_COLUMNS,
            details=self.results.details.get(name),
            fingerprint=self.results.fingerprints.get(name),
            numbered_ids=tuple(map(self.id_of, self.results.numbered.get(name, ()))),
        )

    def id_of(self, name: str) -> str:
        redacted = self._run.machine.console.redactor.text(name)
        return self.prefix + "".join(character if character.isprintable() else " " for character in redacted)

    def queued(self, trials: Iterable[Trial]) -> Waiting:
        waiting: Waiting = defaultdict(deque)
        for trial in trials:
            waiting[self.names[trial.case.id]].append(trial)
        return waiting

    def overturn_passes(self, results: Results, target: Target, number: int, waiting: Waiting) -> None:
        """In a run of the whole suite that makes up for the part of a trial that could not run."""
        for name, outcomes in results.outcomes.items():
            case = self.cases.get(name)
            if case and case.id in self._selected and outcomes and name not in waiting:
                self._ledger.overturn_pass(Trial(self._eval, case, target, number), outcomes[0])

    def _begin(self, digests: Mapping[str, str]) -> Waiting:
        for name, case_id in zip(digests, unique_names(map(self.id_of, digests)), strict=True):
            self.add_case(name, case_id, digests[name])
        trials = []
        for eval_ in self.with_cases(self._run.suite).evals:
            if eval_.id == self._eval.id:
                self._refuse_edited_cases(eval_)
                self._selected = {case.id for case in eval_.cases}
                for number in range(1, min(self.results.repeats, eval_.repeats) + 1):
                    trials += [Trial(eval_, case, self._target, number) for case in eval_.cases]
        details = {case.id: case.details for case in self.cases.values() if case.details}
        fingerprints = {case.id: case.fingerprint for case in self.cases.values() if case.fingerprint}
        execution = self._run.store.manifest.execution
        self._run.store.update_execution(
            case_details=execution.case_details | details, case_fingerprints=execution.case_fingerprints | fingerprints
        )
        return self.queued(trial for trial in trials if self._ledger.stored_disposition(trial) in _UNDECIDED)

    def _record_retries(self, name: str) -> None:
        graded = [outcome for outcome in self.results.retried.pop(name, ()) if outcome.checks]
        for number, outcome in enumerate(graded[: limits.REPEATS], 2):
            self._ledger.record_unasked(Trial(self._eval, self.cases[name], self._target, number), outcome)

    def _done_before(self) -> set[str]:
        """The cases whose first trial a resumed run already has."""
        evidence, done = self._run.store.evidence, set()
        for case, target in evidence.cases():
            if case.startswith(self.prefix) and target == self._target.name:
                first = evidence.trials((case, target)).get(1)
                if first and not first.fault:
                    done.add(case)
        return done

    def _refuse_edited_cases(self, eval_: Eval) -> None:
        store, cases = self._run.store, {case.id: case for case in eval_.cases}
        for key in store.evidence.cases():
            graded = [attempt for attempt in store.evidence.attempts(key) if attempt.graded]
            if not (graded and key[0].startswith(self.prefix)):
                continue
            recorded = store.read(graded[0].id).case
            now, details = cases.get(recorded.id), store.manifest.execution.case_details.get(recorded.id)
            is_the_same = now is not None and now.digest == recorded.digest and details in (None, now.details)
            if recorded.eval == eval_.id and not is_the_same:
                cause = f"cannot be resumed, since case `{recorded.id}` has been edited or removed"
                raise UsageError(cause, START_ANEW, where=store.folder)
