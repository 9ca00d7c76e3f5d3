"""pytest, with our plugin. Each trial is a process of its own, so that no fixture's answer is used twice."""

import asyncio
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from evalgate.base.processes import Child
from evalgate.base.text import counted, joined
from evalgate.config.runtime import Runtime
from evalgate.producers.external.pytest_events import Session
from evalgate.producers.external.reruns import SelectiveTool
from evalgate.producers.external.tool import Order, Results, ToolBroke

_PLUGIN = "evalgate_pytest"
_POLL_S = 0.02
# With a cache no trial would be fresh, and with telemetry's threads pytest could not fork.
_VARIABLES = {"EVALGATE_PYTEST_FORKS": "1", "ENABLE_DEEPEVAL_CACHE": "0", "DEEPEVAL_TELEMETRY_OPT_OUT": "1"}


class Pytest(SelectiveTool):
    program = "pytest"

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        super().__init__(arguments, runtime)
        self._plugin = self.scratch / _PLUGIN
        shutil.copytree(Path(__file__).parent / "child", self._plugin)
        self._filters: Sequence[str] = ()  # the run's own, which leave what counts as the whole suite
        self._idle: dict[str | None, Child] = {}  # by URL, a pytest that waits to fork for the next order

    async def run_first(self, order: Order, results: Results) -> None:
        self._filters = order.filters
        session = await self._run_once(order, results)
        if results.interdependent and not session.is_whole:
            session = await self._run_once(replace(order, done=()), results)

        # A conftest may fail the run for a floor of its own, which a part of the suite need not meet.
        if order.filters or not session.is_whole or not session.exit_code:
            return
        if session.failed_by_hook:
            cause = "a hook of pytest failed the run as a whole, beside the tests that failed"
            results.objection = ToolBroke(cause, "Meet what its `pytest_sessionfinish` asks, or use a threshold")
        elif not session.a_test_failed and session.endings:
            child = await self._stop(order.url)
            results.objection = self.broke(f"pytest {child.ending}, though no test failed", child)

    async def run_whole(self, url: str | None, times: int, results: Results) -> None:
        await self._run_once(Order(url), results)

    async def run_only(self, url: str | None, trials: Mapping[str, int], results: Results) -> None:
        for finished in range(max(trials.values())):
            await self._run_once(Order(url, {name: 1 for name in trials if trials[name] > finished}), results)
            if self.is_interdependent:
                return

    async def _run_once(self, order: Order, results: Results) -> Session:
        """Raises ToolBroke unless every wanted test reported."""
        session = Session(results, self.runtime)
        self._write_order(order)
        with (self._plugin / "events.jsonl").open("w+b") as events:
            child = self._idle[order.url] = await self._send_order(order.url)
            try:
                while session.exit_code is None and child.code is None:
                    await asyncio.sleep(_POLL_S)
                    self._read_events(events, session)
            finally:
                if session.exit_code is None:  # it did not fork, or was killed, or the run is being stopped
                    child.kill()
                    session.exit_code = child.code
                self._read_events(events, session)
                session.end()

        if session.is_whole:
            self.note_whole_run(order.url, session.endings)
        if not session.ended_well:
            raise self._error_of(session, await self._stop(order.url))
        return session

    def _write_order(self, order: Order) -> None:
        only = None if order.trials is None else list(order.trials)
        selection = {"only": only, "filters": self._filters, "done": list(order.done)}
        (self._plugin / "order.json").write_text(json.dumps(selection))
        shutil.rmtree(self.scratch / "cache", ignore_errors=True)

    async def _send_order(self, url: str | None) -> Child:
        child = self._idle.get(url)
        if child and child.code is None:
            child.write(b"\n")
            return child
        # The team's `-x` and `--last-failed` would leave tests out.
        words = [*self.arguments, "-p", f"{_PLUGIN}.plugin", "--maxfail=0", "-o", f"cache_dir={self.scratch / 'cache'}"]
        # With the folder itself, as `python -m pytest` has it.
        inherited_path = self.runtime.machine.environ.get("PYTHONPATH")
        python_path = joined(os.pathsep, str(self.scratch), inherited_path, str(self.runtime.folder))
        return await self.start(words, url, PYTHONPATH=python_path, **_VARIABLES)

    def _read_events(self, events: BinaryIO, session: Session) -> None:
        while (line := events.readline()).endswith(b"\n"):
            session.add(json.loads(line))
            if session.results.interdependent:
                self.is_interdependent = True
            session.results.report()
        events.seek(-len(line), os.SEEK_CUR)  # the rest of that line is yet to be written

    async def _stop(self, url: str | None) -> Child:
        """It then has its last run's exit code, and the whole of its log."""
        child = self._idle.pop(url)
        child.write(b"", last=True)
        await child.ended()
        return child

    def _error_of(self, session: Session, child: Child) -> ToolBroke:
        if session.uncollected:
            return self.broke(f"pytest could not collect `{session.uncollected}`", child)
        if session.results.plan is None:
            return self.broke(f"pytest {child.ending} before it had collected its tests", child)
        if not session.results.plan:
            return self.broke("pytest found no test", child, "Check the paths and arguments under `pytest`")
        if session.unreported:
            unreported = counted(len(session.unreported), "test")
            return self.broke(f"pytest {child.ending}, and {unreported} never reported", child)
        return self.broke(f"pytest {child.ending}", child)
