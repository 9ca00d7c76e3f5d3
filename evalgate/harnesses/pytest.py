"""pytest, with our plugin. Each trial is a process of its own, so that no fixture's answer is used twice."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.text import counted
from evalgate.harnesses.tool import Order, Results, Tool, tested

_PLUGIN = Path(__file__).parent / "child/evalgate_pytest.py"
_USUAL_ENDS = (0, 1, 5)  # passed, failed, and nothing was wanted

Event = dict[str, Any]


class Pytest(Tool):
    program = "pytest"

    async def run(self, order: Order, results: Results) -> None:
        scratch, settings = self.scratch, self.runtime.settings
        shutil.copy(_PLUGIN, scratch)
        only = None if order.trials is None else list(order.trials)
        (scratch / "order.json").write_text(json.dumps({"only": only, "filters": order.filters, "done": [*order.done]}))
        (scratch / "events.jsonl").write_bytes(b"")
        # The team's `-x` and `--last-failed` would leave tests out.
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        words = [*self.arguments, "-p", _PLUGIN.stem, "--maxfail=0", "-o", f"cache_dir={scratch / 'cache'}"]
        # With the folder itself, as `python -m pytest` has it.
        paths = filter(None, (str(scratch), settings.environ.get("PYTHONPATH"), str(self.runtime.folder)))
        try:
            child = await self.execute(words, order.url, PYTHONPATH=os.pathsep.join(paths))
        finally:
            events = [json.loads(line) for line in (scratch / "events.jsonl").read_bytes().split(b"\n")[:-1]]
            _fill_in(results, events)
        wanted = {name for event in events for name in event.get("wanted", ())}
        if uncollected := [event["uncollected"] for event in events if "uncollected" in event]:
            raise self.broke(f"pytest could not collect `{uncollected[0] or '.'}`", child)
        if results.plan is None:
            raise self.broke(f"pytest {child.ending} before it had collected its tests", child)
        if not results.plan:
            raise self.broke("pytest found no test", child, "Check the paths and arguments under `pytest`")
        if unreported := wanted - results.outcomes.keys():
            raise self.broke(f"pytest {child.ending}, and {counted(len(unreported), 'test')} never reported", child)
        # Such as by a conftest's own floor, which a part of the suite need not meet.
        is_whole = order.trials is None and not (order.filters or order.done)
        if child.code and is_whole and wanted and not any(event.get("outcome") == "failed" for event in events):
            raise self.broke(f"pytest {child.ending}, though no test failed", child)
        if child.code not in _USUAL_ENDS:
            raise self.broke(f"pytest {child.ending}", child)


def _fill_in(results: Results, events: list[Event]) -> None:
    plan = next((event["plan"] for event in events if "plan" in event), None)
    if plan is None or any("uncollected" in event for event in events):
        return
    skipped = {event["skipped_module"]: event["said"] for event in events if "skipped_module" in event}
    results.plan = plan | dict.fromkeys(skipped, "skipped")
    for name, reason in skipped.items():
        results.outcomes[name].append(Outcome(skip_reason=reason))
    phases = defaultdict(list)
    for event in (event for event in events if "test" in event):
        phases[event["test"]].append(event)
    for name, own in phases.items():
        if outcome := _outcome(own):
            results.outcomes[name].append(outcome)


def _outcome(phases: list[Event]) -> Outcome | None:
    """Null for a test that did not run to a verdict."""
    failed = [each for each in phases if each["outcome"] == "failed"]
    calls = [each for each in phases if each["phase"] == "call" and each["outcome"] != "rerun"]
    missed = next((each for each in failed if each["phase"] == "call" and not each["raised"]), None)
    if failed and not missed:
        return Outcome(fault=TryFailed("error_event", _cause(failed[0]), failed[0]["said"], retryable=True).fault)
    # The test's own report follows those of its subtests.
    last = next((each for each in reversed(phases) if each["phase"] != "teardown"), phases[-1])
    if not missed and last["outcome"] == "skipped":
        return Outcome(skip_reason=("expected to fail: " if last["expected_failure"] else "") + last["said"])
    if not missed and not (calls and phases[-1]["phase"] == "teardown"):
        return None
    return tested("pytest", missed["said"] if missed else None, round(calls[-1]["seconds"], 4), phases[-1]["numbers"])


def _cause(failure: Event) -> str:
    if failure["phase"] in ("setup", "teardown"):
        return f"a fixture raised {failure['raised'] or 'AssertionError'}"
    if failure["raised"] in ("AssertionError", "Failed"):
        return "the test timed out, or its evaluator got no answer"
    return f"the test raised {failure['raised']}" if failure["raised"] else "the test's process died"
