"""pytest, with our plugin. Each trial is a process of its own, so that no fixture's answer is used twice."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.text import counted, joined
from evalgate.producers.external.tool import Order, Results, Tool, verdict_outcome

_PLUGIN = Path(__file__).parent / "child/evalgate_pytest.py"
_USUAL_ENDS = (0, 1, 5)  # passed, failed, and nothing was wanted

Event = dict[str, Any]  # a line that the plugin wrote


class Pytest(Tool):
    program = "pytest"

    async def run(self, order: Order, results: Results) -> None:
        self._prepare_plugin(order)
        # The team's `-x` and `--last-failed` would leave tests out.
        cache = self.scratch / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        words = [*self.arguments, "-p", _PLUGIN.stem, "--maxfail=0", "-o", f"cache_dir={cache}"]
        # With the folder itself, as `python -m pytest` has it.
        inherited_path = self.runtime.machine.environ.get("PYTHONPATH")
        python_path = joined(os.pathsep, str(self.scratch), inherited_path, str(self.runtime.folder))
        try:
            child = await self.execute(words, order.url, PYTHONPATH=python_path)
        finally:
            events = self._read_events()
            _fill_in(results, events)
        self._require_whole(order, results, events, child)

    def _prepare_plugin(self, order: Order) -> None:
        shutil.copy(_PLUGIN, self.scratch)
        only = None if order.trials is None else list(order.trials)
        selection = {"only": only, "filters": order.filters, "done": list(order.done)}
        (self.scratch / "order.json").write_text(json.dumps(selection))
        (self.scratch / "events.jsonl").write_bytes(b"")

    def _read_events(self) -> list[Event]:
        lines = (self.scratch / "events.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines[:-1]]  # the last is empty, or was cut short

    def _require_whole(self, order: Order, results: Results, events: list[Event], child: Child) -> None:
        """Raises ToolBroke unless every wanted test reported, and the exit code agrees with the reports."""
        wanted = set()
        for event in events:
            if "uncollected" in event:
                raise self.broke(f"pytest could not collect `{event['uncollected'] or '.'}`", child)
            wanted.update(event.get("wanted", ()))
        if results.plan is None:
            raise self.broke(f"pytest {child.ending} before it had collected its tests", child)
        if not results.plan:
            raise self.broke("pytest found no test", child, "Check the paths and arguments under `pytest`")
        if unreported := wanted - results.outcomes.keys():
            raise self.broke(f"pytest {child.ending}, and {counted(len(unreported), 'test')} never reported", child)
        # A conftest may fail the run for a floor of its own, which a part of the suite need not meet.
        ran_everything = order.trials is None and not order.filters and not order.done
        a_test_failed = any(event.get("outcome") == "failed" for event in events)
        if child.code and ran_everything and wanted and not a_test_failed:
            raise self.broke(f"pytest {child.ending}, though no test failed", child)
        if child.code not in _USUAL_ENDS:
            raise self.broke(f"pytest {child.ending}", child)


def _fill_in(results: Results, events: list[Event]) -> None:
    plans = []  # under xdist, one from each worker
    skipped_modules = {}
    phases_by_test = defaultdict(list)
    for event in events:
        if "uncollected" in event:
            return
        if "plan" in event:
            plans.append(event["plan"])
        elif "skipped_module" in event:
            skipped_modules[event["skipped_module"]] = event["message"]
        elif "test" in event:
            phases_by_test[event["test"]].append(event)
    if not plans:
        return

    results.plan = plans[0] | dict.fromkeys(skipped_modules, "skipped")
    for name, reason in skipped_modules.items():
        results.outcomes[name].append(Outcome(skip_reason=reason))
    for name, phases in phases_by_test.items():
        if outcome := _outcome(phases):
            results.outcomes[name].append(outcome)


def _outcome(phases: list[Event]) -> Outcome | None:
    """A test's outcome, from the reports of its setup, call and teardown. None if it did not run to a verdict."""
    failures = [event for event in phases if event["outcome"] == "failed"]
    calls = [event for event in phases if event["phase"] == "call" and event["outcome"] != "rerun"]
    for failure in failures:
        if failure["phase"] == "call" and not failure["raised"]:  # so an assertion failed
            return _verdict(failure["message"], calls[-1], phases[-1])
    if failures:
        raised = AttemptFailed("error_event", _cause(failures[0]), failures[0]["message"], retryable=True)
        return Outcome(fault=raised.fault)

    # The test's own report follows those of its subtests.
    before_teardown = [event for event in phases if event["phase"] != "teardown"]
    report = (before_teardown or phases)[-1]
    if report["outcome"] == "skipped":
        prefix = "expected to fail: " if report["expected_failure"] else ""
        return Outcome(skip_reason=prefix + report["message"])
    if calls and phases[-1]["phase"] == "teardown":
        return _verdict(None, calls[-1], phases[-1])
    return None


def _verdict(failure: str | None, call: Event, last_phase: Event) -> Outcome:
    return verdict_outcome("pytest", failure, round(call["seconds"], 4), last_phase["numbers"])


def _cause(failure: Event) -> str:
    if failure["phase"] in ("setup", "teardown"):
        return f"a fixture raised {failure['raised'] or 'AssertionError'}"
    if failure["raised"] in ("AssertionError", "Failed"):
        return "the test timed out, or its evaluator got no answer"
    if failure["raised"]:
        return f"the test raised {failure['raised']}"
    return "the test's process died"
