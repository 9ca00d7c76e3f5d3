"""Turns what our plugin writes during one run of pytest into results."""

import re
from collections import defaultdict
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome
from evalgate.producers.external.reruns import Ending, ending_of
from evalgate.producers.external.tool import Failure, Results, verdict_outcome
from evalgate.suite.matching import Fingerprint

Event = dict[str, Any]  # a line that the plugin wrote

_USUAL_ENDS = (0, 1, 5)  # passed, failed, and nothing was wanted
OF_SUBTESTS = re.compile(r"contains \d+ failed subtests?")
_NO_PACKAGE = "Skipped: could not import"  # from `importorskip`
_NO_ROWS = "Skipped: got empty parameter set"
_EXPECTED = "expected to fail: "


class Session:
    """One run of pytest, as far as it has got. Each test's outcome goes into `results` as soon as it is known."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.exit_code: int | None = None
        self.uncollected: str | None = None
        self.unreported: set[str] = set()  # of the wanted tests
        self.endings: dict[str, Ending] = {}  # of those that reported
        self.is_whole = False  # every selected test is wanted
        self.a_test_failed = False
        self.failed_by_hook = False
        self._has_plan = False
        self._put_off: set[str] = set()  # the tests with a plain `skip` mark
        self._skipped_modules: dict[str, Event] = {}
        self._phases: dict[str, list[Event]] = defaultdict(list)  # by test, until it has an outcome

    @property
    def ended_well(self) -> bool:
        if self.uncollected or not self._has_plan or not self.results.plan:
            return False
        if self.results.interdependent and not self.is_whole:  # it was stopped, and the whole suite runs next
            return True
        return not self.unreported and self.exit_code in _USUAL_ENDS

    def add(self, event: Event) -> None:
        if "test" in event:
            self._add_phase(event)
        elif "plan" in event:
            self._add_plan(event)
        elif "skipped_module" in event:
            self._skipped_modules[event["skipped_module"]] = event
        elif "uncollected" in event:
            self.uncollected = event["uncollected"] or "."
        elif "interdependent" in event:
            self.results.interdependent = True
        elif "keeps_state" in event:
            self.results.keeps_state = True
        elif "undefined" in event:
            self.results.gaps |= dict.fromkeys(event["undefined"], "its file holds it, but did not define it")
        elif "failed_by_hook" in event:
            self.failed_by_hook = True
        else:
            self.exit_code = event["exit_code"]

    def end(self) -> None:
        """A test that failed has failed, even if its process died before its teardown."""
        for name in list(self._phases):
            self._report(name)
        if self._has_plan:
            for name, skip in self._skipped_modules.items():
                self.results.outcomes[name].append(Outcome(skip_reason=skip["message"]))

    def _add_plan(self, event: Event) -> None:
        if self._has_plan or self.uncollected:  # under xdist, each worker sends one
            return
        self._has_plan = True
        self.unreported = set(event["wanted"])
        self.is_whole = event["is_whole"]
        results = self.results
        results.plan = event["plan"] | dict.fromkeys(self._skipped_modules, "skipped")
        results.details = event["details"]
        self._put_off = set(event["put_off"])
        for name, row in event["rows"].items():
            place = [name.partition("[")[0], row]
            results.fingerprints[name] = Fingerprint.of(definition=place, title=place, row=place)
        for path in event["ignored"]:
            results.gaps[f"{path}::"] = results.gaps[f"{path}/"] = "a condition put its file in `collect_ignore`"
        for name, skip in self._skipped_modules.items():
            if not skip["on_purpose"]:
                results.gaps[f"{name}::"] = results.gaps[f"{name}/"] = "pytest skipped its whole file"

    def _add_phase(self, event: Event) -> None:
        name = event["test"]
        self._phases[name].append(event)
        if event["outcome"] == "failed":
            self.a_test_failed = True
        if event["message"].startswith(_NO_PACKAGE):
            self.results.gaps[name] = "pytest skipped it for want of a package"
        if event["message"].startswith(_NO_ROWS):
            self.results.gaps[name.partition("[")[0] + "["] = "its `parametrize` has no rows"
        if event["phase"] == "teardown":
            # A fixture that asserts at its end judges all the tests that used it.
            if event["assertions"]:
                self.results.interdependent = True
            self._report(name)

    def _report(self, name: str) -> None:
        outcome = _outcome(self._phases[name])
        if outcome is None or name not in self.unreported:
            return
        gave_up = any(event["gave_up"] for event in self._phases.pop(name))  # by calling `pytest.xfail`
        if self.is_whole or not self.results.interdependent:  # else it may lack what the others would have left it
            self.unreported.remove(name)
            self.endings[name] = ending_of(outcome)
            is_skipped = outcome.skip_reason is not None and (gave_up or not outcome.skip_reason.startswith(_EXPECTED))
            if is_skipped and name not in self._put_off:
                self.results.skipped.add(name)
            self.results.outcomes[name].append(outcome)


def _outcome(phases: list[Event]) -> Outcome | None:
    """A test's outcome, from the reports of its setup, call and teardown. None if it did not run to a verdict."""
    failed = [event for event in phases if event["outcome"] == "failed"]
    if len(failed) > 1:  # a test fails with its subtests, whose own reports say how
        failed = [event for event in failed if not OF_SUBTESTS.fullmatch(event["message"])]
    calls = [event for event in phases if event["phase"] == "call" and event["outcome"] != "rerun"]

    failures = []
    for event in failed:
        if event["phase"] == "call" and not event["raised"]:
            # A strict `xfail` or a plugin fails a test with no exception.
            assertions = event["assertions"] or [{"message": event["message"]}]
            failures += [Failure(**assertion) for assertion in assertions]
    if failures:
        return _verdict(failures, calls[-1], phases[-1])
    if failed:
        raised = AttemptFailed("error_event", _cause(failed[0]), failed[0]["message"], retryable=True)
        return Outcome(fault=raised.fault)

    # The test's own report follows those of its subtests.
    before_teardown = [event for event in phases if event["phase"] != "teardown"]
    report = (before_teardown or phases)[-1]
    if report["outcome"] == "skipped":
        prefix = _EXPECTED if report["expected_failure"] else ""
        return Outcome(skip_reason=prefix + report["message"])
    if calls and report["outcome"] != "rerun" and phases[-1]["phase"] == "teardown":
        return _verdict([], calls[-1], phases[-1])
    return None


def _verdict(failures: list[Failure], call: Event, last_phase: Event) -> Outcome:
    return verdict_outcome("pytest", failures, round(call["seconds"], 4), last_phase["numbers"])


def _cause(failure: Event) -> str:
    if failure["phase"] in ("setup", "teardown"):
        return f"a fixture raised {failure['raised'] or 'AssertionError'}"
    if failure["raised"] in ("AssertionError", "Failed"):
        return "the test timed out, or its evaluator got no answer"
    if failure["raised"]:
        return f"the test raised {failure['raised']}"
    return "the test's process died"
