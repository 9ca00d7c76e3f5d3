"""Gives a tool's outcomes to the trials that wait for them, and records them."""

import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import replace

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome
from evalgate.base.records import Disposition, Side
from evalgate.base.redaction import Redactor
from evalgate.base.text import unique_names
from evalgate.gate.evidence import CaseKey
from evalgate.producers.external.tool import Results
from evalgate.producers.producer import RunContext
from evalgate.suite.plan import Trial

_ELIDED = re.compile(r"[^\s'\"]*(?:\.\.\.|…)[^\s'\"]*")  # test runners cut long values short
_ELLIPSIS = re.compile(r"\.\.\.|…")
# After these words, pytest shows lines that it cut without a mark.
_PYTEST_DIFF = re.compile(r"Skipping \d+ identical|is contained here:")
_ELLIPSIS_OR_LINE_EDGE = re.compile(rf"{_ELLIPSIS.pattern}|^E? +(?:[-+] +)?|$", re.MULTILINE)

Waiting = dict[str, deque[Trial]]  # by the tool's name for the case
TrialKey = tuple[CaseKey, Side, int]


class Ledger:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._failures: Counter[TrialKey] = Counter()
        self._finished: dict[TrialKey, Disposition] = {}  # until the round that asks for them

    def is_finished(self, trial: Trial) -> bool:
        return _key_of(trial) in self._finished

    def hand_in(self, trial: Trial) -> None:
        self._run.progress.advance(self._finished.pop(_key_of(trial)))

    def stored_disposition(self, trial: Trial) -> Disposition | None:
        last = self._run.store.evidence.trials(trial.key, trial.side).get(trial.number)
        return last.disposition if last else None

    def record_results(self, waiting: Waiting, results: Results) -> list[str]:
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

    def record_unasked(self, trial: Trial, outcome: Outcome) -> None:
        self._run.recorder.record(trial, self._cleaned(outcome))

    def overturn_pass(self, trial: Trial, outcome: Outcome) -> None:
        """A test may have passed only because another, whose result it reads, could not run then."""
        fails = any(check.passed is False and not check.soft for check in outcome.checks)
        if fails and self.stored_disposition(trial) == "passed":
            self.record_unasked(trial, outcome)

    def give_up_on(self, trials: Iterable[Trial], cause: str) -> None:
        fault = AttemptFailed("bad_reply", cause).fault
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
        averaged, redactor = self._run.suite.gate.averaged_figures, self._run.machine.console.redactor
        ids = unique_names(redactor.name(check.id or check.name) for check in outcome.checks)
        checks = []
        for check_id, check in zip(ids, outcome.checks, strict=True):
            # A score that is no number matters only where a mean would miss it.
            if check.passed is None and check.soft and check.name not in averaged:
                continue
            actual, reason = _redacted(check.actual, redactor), _redacted(check.reason, redactor)
            checks.append(check.model_copy(update={"id": check_id, "actual": actual, "reason": reason}))
        fault = outcome.fault
        if fault:
            fault = fault.model_copy(update={"detail": _redacted(fault.detail, redactor)})
        test = outcome.test
        if test:
            texts = {name: _redacted(getattr(test, name), redactor) for name in ("printed", "traceback")}
            test = test.model_copy(update=texts)
        return replace(outcome, checks=checks, fault=fault, test=test)


def _key_of(trial: Trial) -> TrialKey:
    return trial.key, trial.side, trial.number


def _redacted(text: str | None, redactor: Redactor) -> str | None:
    if not (text and redactor):
        return text
    cuts = _ELLIPSIS_OR_LINE_EDGE if _PYTEST_DIFF.search(text) else _ELLIPSIS
    text = redactor.ends_at(cuts, redactor.text(text))
    return _ELIDED.sub(lambda cut: redactor.pieces(cut[0]), text)
