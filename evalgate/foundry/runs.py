"""The life of a paid run: started once, noted for `--resume`, polled, cancelled if abandoned, and read to the end."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from evalgate.base.errors import Inconclusive, writing
from evalgate.base.json_values import digest_of
from evalgate.base.records import Link, RemoteRun
from evalgate.base.text import clip, counted
from evalgate.foundry.batches import ROW_KEY, RUN_ROWS, Batch, BatchRow, Json, data_source, eval_request
from evalgate.foundry.datasets import Datasets
from evalgate.foundry.problems import Problem, ServiceError, agent_not_found, problem_in
from evalgate.run.context import RunContext
from evalgate.targets.protocols.foundry import AgentDefinition

if TYPE_CHECKING:
    from evalgate.foundry.project import Project

RAW_FOLDER = "foundry"
FIRST_POLL_S, POLL_S = 0.05, 2.0
CANCEL_S = 3.0  # of the seven that a runner leaves after its signal
_LOOKS_S = (0, 0.5, 1.5)  # pauses before each look for a run whose start went unanswered
_ENDED = ("completed", "failed", "canceled", "cancelled")
Page = list[tuple[BatchRow, Json]]


class Runs:
    def __init__(self, context: RunContext, project: "Project") -> None:
        self._context = context
        self._project = project
        self._store = context.store
        self._console = context.settings.console
        self._datasets = Datasets(context, project)
        self._states: dict[str, str] = {}

    async def pages(self, batch: Batch, agent: AgentDefinition | None) -> AsyncIterator[Page]:
        """Each row that comes back, once, with its output item."""
        waiting = {row.key: row for row in batch.rows}
        for key in [each.key for each in self._store.manifest.remote_runs if each.key.startswith(batch.key)]:
            if await self._picked_up(key):
                async for page in self._read(key, batch.rows if key == _key(batch, batch.rows) else (), waiting):
                    yield page
        left = list(waiting.values())
        for rows in (left[start : start + RUN_ROWS] for start in range(0, len(left), RUN_ROWS)):
            key = _key(batch, rows)
            try:
                await self._carry_out(key, rows, agent)
            except ServiceError as error:
                if agent and error.problem.blames(agent.name.name):
                    raise agent_not_found(agent.name, error.problem, private=self._project.private) from None
                raise
            async for page in self._read(key, rows, waiting):
                yield page

    async def _picked_up(self, key: str) -> bool:
        """Whether a run that an earlier process started has results to read."""
        try:
            async with self._cancelling(key):
                if await self._run_id(key, _LOOKS_S[:1]):
                    self._console.say(f"Picking up Foundry run {self._noted(key).run_id}.")
                    if (await self._ended(key)).get("status") == "completed":
                        return True
        except ServiceError as error:
            if error.problem.status != 404 or self._noted(key).run_id is None:
                raise
        self._note(key, None)
        return False

    async def _carry_out(self, key: str, rows: Sequence[BatchRow], agent: AgentDefinition | None) -> None:
        context = self._context
        if rows[0].in_cloud:
            context.budget.spend_call(len(rows))
        name = self._title() + (" (baseline)" if all(row.job.side == "baseline" for row in rows) else "")
        source = await self._datasets.source_for(rows)
        request = eval_request(name, rows, context.suite.config.foundry.judge_deployment)
        eval_id = await self._project.create_eval(request)
        self._note(key, RemoteRun(key=key, eval_id=eval_id))
        async with self._cancelling(key):
            await self._start(key, {"name": name, "metadata": self._metadata(rows), **data_source(rows, source, agent)})
            self._console.say(f"Started Foundry run {self._noted(key).run_id} with {counted(len(rows), 'row')}.")
            run = await self._ended(key)
        if run["status"] != "completed":
            what = f"Foundry run {self._noted(key).run_id} {'failed' if run['status'] == 'failed' else 'was cancelled'}"
            self._note(key, None)
            problem = problem_in(run.get("error"))
            advice = None if problem else "Open it in the Foundry portal; `--resume` starts another"
            raise ServiceError(what, problem or Problem(""), private=self._project.private, advice=advice)

    async def _start(self, key: str, request: Json) -> None:
        remote = self._noted(key)
        try:
            run_id = await self._project.create_run(remote.eval_id, request)
        except ServiceError as error:
            if error.problem.kind not in ("outage", "conflict"):  # refused, so nothing was started
                self._note(key, None)
                raise
            # The eval is this run's alone, so any run in it is the one whose reply was lost.
            if not await self._run_id(key, _LOOKS_S):
                advice = "It was not sent again, since it may yet start and be billed. `--resume` looks once more"
                what = "Foundry did not confirm the run"
                raise ServiceError(what, error.problem, private=self._project.private, advice=advice) from None
        else:
            self._note(key, remote.model_copy(update={"run_id": run_id}))

    async def _run_id(self, key: str, pauses: Sequence[float]) -> str | None:
        remote = self._noted(key)
        for pause in () if remote.run_id else pauses:
            await asyncio.sleep(pause)
            if found := await self._project.run_ids(remote.eval_id):
                self._note(key, remote.model_copy(update={"run_id": found[0]}))
                break
        return self._noted(key).run_id

    async def _ended(self, key: str) -> Json:
        """Polls until the run ends. Only the deadline bounds this: the engine cancels the task."""
        remote, pause = self._noted(key), FIRST_POLL_S
        while True:
            try:
                run = await self._project.run(remote.eval_id, remote.run_id or "")
            except ServiceError as error:
                if error.problem.kind not in ("outage", "quota"):
                    raise
                run = {"status": "not answering"}
            self._link(run.get("report_url"))
            if run.get("status") in _ENDED:
                return run
            self._show(key, f"{remote.run_id} ({clip(str(run.get('status')), 40)})")
            await asyncio.sleep(pause)
            pause = min(2 * pause, POLL_S)

    @asynccontextmanager
    async def _cancelling(self, key: str) -> AsyncIterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            await self._cancel(key)
            raise
        except Inconclusive as error:
            gone = isinstance(error, ServiceError) and error.problem.status == 404
            if not gone and any(each.key == key and each.run_id for each in self._store.manifest.remote_runs):
                await self._cancel(key)
            raise
        finally:
            self._show(key, None)

    async def _cancel(self, key: str) -> None:
        """The run stays noted: it may have completed first, and then `--resume` reads it."""
        eval_id = self._noted(key).eval_id
        try:
            async with asyncio.timeout(CANCEL_S):
                if run_id := await self._run_id(key, _LOOKS_S):
                    await self._project.cancel(eval_id, run_id)
                    self._console.say(f"Cancelled Foundry run {run_id}.")
                    return
        except (TimeoutError, Inconclusive):
            pass
        self._console.warn(f"a run of Foundry eval {eval_id} may still be going. Cancel it in the portal.")

    async def _read(self, key: str, sent: Sequence[BatchRow], waiting: dict[str, BatchRow]) -> AsyncIterator[Page]:
        """`sent` is the run's rows in order, if that is known."""
        remote, wanted = self._noted(key), len(waiting)
        run_id = remote.run_id or ""
        cursors: list[str | None] = [None]
        while True:
            items, following = await self._project.items(remote.eval_id, run_id, cursors[-1])
            self._keep_raw(run_id, items, first=len(cursors) == 1)
            rows = ((waiting.pop(_row_key(item, sent), None), item) for item in items)
            yield [(row, item) for row, item in rows if row]
            if following is None:
                break
            if following in cursors:
                raise Inconclusive(f"the results of Foundry run {run_id} repeat a page.\n`--resume` reads them again")
            cursors.append(following)
        if sent or len(waiting) < wanted:  # otherwise its rows are those of a later round
            self._note(key, None)

    def _keep_raw(self, run_id: str, items: Sequence[Json], *, first: bool) -> None:
        if self._store.manifest.private:
            return
        path = self._store.path(RAW_FOLDER) / f"{re.sub(r'[^A-Za-z0-9_-]', '_', run_id)[:100]}.jsonl"
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            with path.open("w" if first else "a") as file:
                file.writelines(json.dumps(self._console.redactor.value(item)) + "\n" for item in items)

    def _noted(self, key: str) -> RemoteRun:
        return next(each for each in self._store.manifest.remote_runs if each.key == key)

    def _note(self, key: str, run: RemoteRun | None) -> None:
        """The manifest holds the runs whose results have not been read."""
        others = [each for each in self._store.manifest.remote_runs if each.key != key]
        self._store.amend(remote_runs=(*others, run) if run else tuple(others))

    def _link(self, url: object) -> None:
        links = self._store.manifest.links
        if isinstance(url, str) and url.startswith("https://") and url not in (each.url for each in links):
            earlier = sum(each.label.startswith("Foundry") for each in links)
            label = f"Foundry run {earlier + 1}" if earlier else "Foundry portal"
            self._store.amend(links=(*links, Link(label=label, url=url)))
            self._console.say(f"{label}: {url}")

    def _show(self, key: str, state: str | None) -> None:
        self._states = {each: text for each, text in (self._states | {key: state or ""}).items() if text}
        self._context.progress.waiting_for = f"Foundry run {', '.join(self._states.values())}" if self._states else None

    def _title(self) -> str:
        settings = self._context.settings
        origin = settings.origin
        parts = [origin.repository, settings.options.name, origin.pull_request and f"PR #{origin.pull_request}"]
        default = " ".join(map(str, filter(None, [*parts, (origin.commit or "")[:7]])))
        return self._context.suite.config.foundry.name or default or "evalgate"

    def _metadata(self, rows: Sequence[BatchRow]) -> dict[str, str]:
        origin = self._context.settings.origin
        evals = ", ".join(dict.fromkeys(row.job.eval.id for row in rows))
        known = {"tool": "evalgate", "evals": evals, "commit": origin.commit, "workflow_run": origin.run_url}
        return {name: clip(value, 512) for name, value in known.items() if value}


def _key(batch: Batch, rows: Sequence[BatchRow]) -> str:
    return batch.key + digest_of([row.key for row in rows])[:16]


def _row_key(item: Json, sent: Sequence[BatchRow]) -> str:
    """By our own column or else by position, if what the item repeats of its row agrees."""
    echo = item.get("datasource_item")
    echo = echo if isinstance(echo, Mapping) else {}
    if ROW_KEY in echo:
        return str(echo[ROW_KEY])
    position = str(item.get("datasource_item_id"))
    if not position.isdecimal() or int(position) >= len(sent):
        return ""
    row = sent[int(position)]
    agrees = all(echo.get(name, row.item.get(name)) == row.item.get(name) for name in ("query", "case_id"))
    return row.key if agrees else ""
