"""The life of a paid run: started once, noted for `--resume`, polled, cancelled if abandoned, and read to the end."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from evalgate.base.errors import Inconclusive, writing
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Link, RemoteRun
from evalgate.base.text import clip, counted, joined
from evalgate.foundry.batches import ROW_KEY, RUN_ROWS, Batch, BatchRow, Json, data_source, eval_request
from evalgate.foundry.datasets import Datasets
from evalgate.foundry.failures import FoundryError, ServiceError, ServiceFailure, agent_not_found, failure_in
from evalgate.producers.producer import RunContext
from evalgate.targets.protocols.foundry import AgentDefinition

if TYPE_CHECKING:
    from evalgate.foundry.project import Project

RAW_FOLDER = "foundry"
FIRST_POLL_S = 0.05
POLL_S = 2.0
CANCEL_S = 3.0  # of the seven that a runner leaves after its signal
_LOOKS_S = (0, 0.5, 1.5)  # pauses before each look for a run whose start went unanswered
_ENDED = ("completed", "failed", "canceled", "cancelled")
Page = list[tuple[BatchRow, Json]]


class Runs:
    def __init__(self, context: RunContext, project: "Project") -> None:
        self._context = context
        self._project = project
        self._store = context.store
        self._console = context.machine.console
        self._datasets = Datasets(context, project)
        self._states: dict[str, str] = {}  # of the runs that are being polled, by key

    async def pages(self, batch: Batch, agent: AgentDefinition | None) -> AsyncIterator[Page]:
        """Each row that comes back, once, with its output item."""
        waiting = {row.key: row for row in batch.rows}
        earlier_keys = [remote.key for remote in self._remote_runs if remote.key.startswith(batch.key)]
        for key in earlier_keys:
            if not await self._pick_up(key):
                continue
            sent = batch.rows if key == _run_key(batch, batch.rows) else ()
            async for page in self._read(key, sent, waiting):
                yield page

        unsent = list(waiting.values())
        for start in range(0, len(unsent), RUN_ROWS):
            rows = unsent[start : start + RUN_ROWS]
            key = _run_key(batch, rows)
            try:
                await self._carry_out(key, rows, agent)
            except ServiceError as error:
                if agent and error.failure.blames(agent.name.name):
                    raise agent_not_found(agent.name, error.failure, private=self._project.private) from None
                raise
            async for page in self._read(key, rows, waiting):
                yield page

    async def _pick_up(self, key: str) -> bool:
        """Waits for a run that an earlier process started. Returns whether it has results to read."""
        try:
            async with self._cancel_if_abandoned(key):
                if await self._find_run_id(key, _LOOKS_S[:1]):
                    self._console.say(f"Picking up Foundry run {self._remote_run(key).run_id}.")
                    run = await self._wait_until_ended(key)
                    if run["status"] == "completed":
                        return True
        except ServiceError as error:
            if error.failure.status != 404 or self._remote_run(key).run_id is None:
                raise
        self._forget(key)
        return False

    async def _carry_out(self, key: str, rows: Sequence[BatchRow], agent: AgentDefinition | None) -> None:
        context = self._context
        if rows[0].in_cloud:
            context.budget.spend_call(len(rows))
        name = self._title()
        if all(row.trial.side == "baseline" for row in rows):
            name += " (baseline)"
        source = await self._datasets.source_for(rows)
        request = eval_request(name, rows, context.suite.config.foundry.judge_deployment)
        eval_id = await self._project.create_eval(request)
        self._remember(RemoteRun(key=key, eval_id=eval_id))
        async with self._cancel_if_abandoned(key):
            await self._start(key, {"name": name, "metadata": self._metadata(rows), **data_source(rows, source, agent)})
            self._console.say(f"Started Foundry run {self._remote_run(key).run_id} with {counted(len(rows), 'row')}.")
            run = await self._wait_until_ended(key)
        if run["status"] == "completed":
            return

        ending = "failed" if run["status"] == "failed" else "was cancelled"
        cause = f"Foundry run {self._remote_run(key).run_id} {ending}"
        self._forget(key)
        if failure := failure_in(run.get("error")):
            raise ServiceError(cause, failure, private=self._project.private)
        advice = "Open it in the Foundry portal; `--resume` starts another"
        raise ServiceError(cause, ServiceFailure(""), private=self._project.private, advice=advice)

    async def _start(self, key: str, request: Json) -> None:
        remote = self._remote_run(key)
        try:
            run_id = await self._project.create_run(remote.eval_id, request)
        except ServiceError as error:
            if error.failure.kind not in ("outage", "conflict"):  # refused, so nothing was started
                self._forget(key)
                raise
            # The eval is this run's alone, so any run in it is the one whose reply was lost.
            if not await self._find_run_id(key, _LOOKS_S):
                advice = "It was not sent again, since it may yet start and be billed. `--resume` looks once more"
                cause = "Foundry did not confirm the run"
                raise ServiceError(cause, error.failure, private=self._project.private, advice=advice) from None
        else:
            self._remember(remote.model_copy(update={"run_id": run_id}))

    async def _find_run_id(self, key: str, pauses: Sequence[float]) -> str | None:
        """The run's id. If its start went unanswered, this looks for it in its eval after each of the pauses."""
        remote = self._remote_run(key)
        if remote.run_id:
            return remote.run_id
        for pause in pauses:
            await asyncio.sleep(pause)
            if run_ids := await self._project.run_ids(remote.eval_id):
                self._remember(remote.model_copy(update={"run_id": run_ids[0]}))
                break
        return self._remote_run(key).run_id

    async def _wait_until_ended(self, key: str) -> Json:
        """Polls until the run ends. Only the deadline bounds this: the engine cancels the task."""
        remote = self._remote_run(key)
        pause = FIRST_POLL_S
        while True:
            try:
                run = await self._project.run(remote.eval_id, remote.run_id or "")
            except ServiceError as error:
                if error.failure.kind not in ("outage", "quota"):
                    raise
                run = {"status": "not answering"}
            self._add_link(run.get("report_url"))
            if run.get("status") in _ENDED:
                return run
            self._show_state(key, f"{remote.run_id} ({clip(str(run.get('status')), 40)})")
            await asyncio.sleep(pause)
            pause = min(2 * pause, POLL_S)

    @asynccontextmanager
    async def _cancel_if_abandoned(self, key: str) -> AsyncIterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            await self._cancel(key)
            raise
        except Inconclusive as error:
            is_gone = isinstance(error, ServiceError) and error.failure.status == 404
            has_started = any(remote.key == key and remote.run_id for remote in self._remote_runs)
            if has_started and not is_gone:
                await self._cancel(key)
            raise
        finally:
            self._show_state(key, None)

    async def _cancel(self, key: str) -> None:
        """The run stays in the manifest: it may have completed first, and then `--resume` reads it."""
        eval_id = self._remote_run(key).eval_id
        try:
            async with asyncio.timeout(CANCEL_S):
                if run_id := await self._find_run_id(key, _LOOKS_S):
                    await self._project.cancel(eval_id, run_id)
                    self._console.say(f"Cancelled Foundry run {run_id}.")
                    return
        except (TimeoutError, Inconclusive):
            pass
        self._console.warn(f"a run of Foundry eval {eval_id} may still be going. Cancel it in the portal.")

    async def _read(self, key: str, sent: Sequence[BatchRow], waiting: dict[str, BatchRow]) -> AsyncIterator[Page]:
        """`sent` is the run's rows in order, if that is known."""
        remote = self._remote_run(key)
        run_id = remote.run_id or ""
        waiting_before = len(waiting)
        cursors: list[str | None] = [None]
        while True:
            items, next_cursor = await self._project.items(remote.eval_id, run_id, cursors[-1])
            self._keep_raw(run_id, items, first=len(cursors) == 1)
            page = []
            for item in items:
                if row := waiting.pop(_row_key(item, sent), None):
                    page.append((row, item))
            yield page
            if next_cursor is None:
                break
            if next_cursor in cursors:
                raise FoundryError(f"the results of Foundry run {run_id} repeat a page", "`--resume` reads them again")
            cursors.append(next_cursor)
        if sent or len(waiting) < waiting_before:  # otherwise its rows are those of a later round
            self._forget(key)

    def _keep_raw(self, run_id: str, items: Sequence[Json], *, first: bool) -> None:
        if self._store.manifest.plan.private:
            return
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", run_id)[:100]
        path = self._store.path(RAW_FOLDER) / f"{stem}.jsonl"
        mode = "w" if first else "a"
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            with path.open(mode) as file:
                for item in items:
                    file.write(json.dumps(self._console.redactor.value(item)) + "\n")

    @property
    def _remote_runs(self) -> Sequence[RemoteRun]:
        """The runs whose results have not been read. The manifest holds them for `--resume`."""
        return self._store.manifest.execution.remote_runs

    def _remote_run(self, key: str) -> RemoteRun:
        return next(remote for remote in self._remote_runs if remote.key == key)

    def _remember(self, run: RemoteRun) -> None:
        others = [remote for remote in self._remote_runs if remote.key != run.key]
        self._store.update_execution(remote_runs=(*others, run))

    def _forget(self, key: str) -> None:
        self._store.update_execution(remote_runs=tuple(remote for remote in self._remote_runs if remote.key != key))

    def _add_link(self, url: object) -> None:
        if not isinstance(url, str) or not url.startswith("https://"):
            return
        links = self._store.manifest.presentation.links
        if any(link.url == url for link in links):
            return
        earlier = sum(link.label.startswith("Foundry") for link in links)
        label = f"Foundry run {earlier + 1}" if earlier else "Foundry portal"
        self._store.update_presentation(links=(*links, Link(label=label, url=url)))
        self._console.say(f"{label}: {url}")

    def _show_state(self, key: str, state: str | None) -> None:
        """Puts the run on the progress line. None takes it off."""
        if state:
            self._states[key] = state
        else:
            self._states.pop(key, None)
        if self._states:
            self._context.progress.waiting_for = f"Foundry run {', '.join(self._states.values())}"
        else:
            self._context.progress.waiting_for = None

    def _title(self) -> str:
        presentation = self._store.manifest.presentation
        origin = presentation.origin
        parts = [origin.repository, presentation.name]
        if origin.pull_request:
            parts.append(f"PR #{origin.pull_request}")
        if origin.commit:
            parts.append(origin.commit[:7])
        return self._context.suite.config.foundry.name or joined(" ", *parts) or "evalgate"

    def _metadata(self, rows: Sequence[BatchRow]) -> dict[str, str]:
        origin = self._store.manifest.presentation.origin
        evals = ", ".join(dict.fromkeys(row.trial.eval.id for row in rows))
        metadata = {"tool": "evalgate", "evals": evals, "commit": origin.commit, "workflow_run": origin.run_url}
        return {name: clip(value, 512) for name, value in metadata.items() if value}


def _run_key(batch: Batch, rows: Sequence[BatchRow]) -> str:
    return batch.key + digest_of([row.key for row in rows])[:16]


def _row_key(item: Json, sent: Sequence[BatchRow]) -> str:
    """The key of the row that an output item answers, or "" if that cannot be told.

    It is found by our own column or else by position, if what the item repeats of its row agrees.
    """
    echo = item.get("datasource_item")
    if not isinstance(echo, Mapping):
        echo = {}
    if ROW_KEY in echo:
        return str(echo[ROW_KEY])
    position = str(item.get("datasource_item_id"))
    if not position.isdecimal() or int(position) >= len(sent):
        return ""
    row = sent[int(position)]
    for column in ("query", "case_id"):
        if column in echo and echo[column] != row.item.get(column):
            return ""
    return row.key
