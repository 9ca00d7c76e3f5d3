"""Reports a run to MLflow: its metrics, and each check as an assessment on its own turn's trace."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from evalgate.auth.tokens import tokens_for
from evalgate.base.errors import TryFailed
from evalgate.base.json_values import parse_json
from evalgate.base.records import Attempt, Link
from evalgate.base.text import clip, counted
from evalgate.base.time_limit import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.config.settings import Settings
from evalgate.gate.decision import CaseResult
from evalgate.mlflow import entities
from evalgate.net.client import HttpClient, Tokens
from evalgate.net.failures import HttpFailure, backoff_s
from evalgate.net.messages import Request
from evalgate.net.throttle import Throttle
from evalgate.net.urls import checked_url, host_of, with_path
from evalgate.report.report import Report
from evalgate.suite.schema import MlflowConfig

REQUEST_SECONDS = 15.0
ASSESSING_SECONDS = 120.0
INGESTION_SECONDS = 8.0  # agents export traces in the background, so the last ones may not be there yet
_WRITERS = 4
_MOST_FAILURES = 10
_METRICS_A_BATCH = 900
_DATABRICKS = (".databricks.com", ".azuredatabricks.net")


def report_to_mlflow(config: MlflowConfig, report: Report, runtime: Runtime) -> Link | None:
    """Gives the link to the run, if one was made. Whatever fails is one warning."""
    settings = runtime.settings
    try:
        reporter = _Reporter(config, checked_url(config.url), report, tokens_for(config.auth, runtime))
    except ValueError as error:
        settings.console.warn(f"nothing was reported to MLflow: {error}.")
        return None
    asyncio.run(reporter.run())
    if reporter.problems:
        outcome = "not all was reported" if reporter.link else "nothing was reported"
        settings.console.warn(f"{outcome} to MLflow at {host_of(config.url)}: {reporter.explanation(settings)}")
    return reporter.link


class _Reporter:
    def __init__(self, config: MlflowConfig, url: str, report: Report, tokens: Tokens | None) -> None:
        self.link: Link | None = None
        self.problems: list[TryFailed] = []
        self._config = config
        self._url = url
        self._report = report
        self._started = time.monotonic()
        headers = {"Authorization": f"Bearer {config.token}"} if config.token else {}
        self._client = HttpClient(url, headers, Throttle(None, self._started + ASSESSING_SECONDS), tokens)
        self._tries = Counter[str]()
        self._experiment = self._run = ""
        self._takes_spans = True

    def explanation(self, settings: Settings) -> str:
        fault = self.problems[0].fault
        # A server's refusal may quote what it was sent, but a private run's records hold no conversation.
        detail = f" ({clip(settings.console.redactor.text(fault.detail), 300)})" if fault.detail else ""
        left = self._tries["due"] - self._tries["assessed"]
        unassessed = f" Assessments are missing for {counted(left, 'trial')}." if left else ""
        return f"{fault.message}{detail}.{unassessed}"

    async def run(self) -> None:
        cases = _own_cases(self._report)
        try:
            await self._open_run(cases)
        except TryFailed as failure:
            self.problems.append(failure)
        else:
            await self._assess_all(cases)
        if self._run:
            await self._close_run()
        await self._client.aclose()

    async def _open_run(self, cases: Sequence[CaseResult]) -> None:
        self._experiment = await self._experiment_id()
        made = await self._call("2.0/mlflow/runs/create", entities.run(self._report, self._experiment))
        self._run = _id_in(made, "run", "info", "run_id")
        self.link = Link(label="MLflow run", url=self._page())
        metrics = entities.metrics(cases)
        for start in range(0, len(metrics), _METRICS_A_BATCH):
            batch = {"run_id": self._run, "metrics": metrics[start : start + _METRICS_A_BATCH]}
            await self._call("2.0/mlflow/runs/log-batch", batch)

    async def _close_run(self) -> None:
        ending = {"run_id": self._run, "status": "FINISHED", "end_time": entities.now_ms()}
        try:
            await self._call("2.0/mlflow/runs/update", ending)
        except TryFailed as failure:
            self.problems.append(failure)

    async def _experiment_id(self) -> str:
        name = self._config.experiment
        if name.isdecimal():
            return name
        if found := await self._experiment_named(name):
            return found
        try:
            return _id_in(await self._call("2.0/mlflow/experiments/create", {"name": name}), "experiment_id")
        except HttpFailure:
            if found := await self._experiment_named(name):  # another leg was quicker
                return found
            raise

    async def _experiment_named(self, name: str) -> str | None:
        try:
            found = await self._call("2.0/mlflow/experiments/get-by-name", None, {"experiment_name": name})
        except HttpFailure as failure:
            if failure.status == 404:
                return None
            raise
        return _id_in(found, "experiment", "experiment_id")

    async def _assess_all(self, cases: Sequence[CaseResult]) -> None:
        failures_first = sorted(cases, key=lambda case: case.disposition == "passed")
        due = [entry.id for case in failures_first for entry in case.planned if entry.disposition != "skipped"]
        self._tries["due"] = len(due)
        queue = iter(due)
        try:
            async with asyncio.timeout(ASSESSING_SECONDS):
                await asyncio.gather(*(self._write(queue) for _ in range(_WRITERS)))
        except TimeoutError:
            self.problems.insert(0, TryFailed("timeout", f"the limit of {ASSESSING_SECONDS:g} s was reached"))

    async def _write(self, queue: Iterator[str]) -> None:
        while len(self.problems) < _MOST_FAILURES and (record := next(queue, None)):
            try:
                await self._assess(self._report.read(record))
            except TryFailed as failure:
                self.problems.append(failure)

    async def _assess(self, attempt: Attempt) -> None:
        theirs = []
        for index, turn in enumerate(attempt.turns):
            assessments = entities.assessments(attempt, index, self._run)
            if not assessments:
                continue
            trace_id = turn.trace_id
            if trace_id and await self._add_once_ingested(trace_id, assessments[0]):
                theirs.append(trace_id)
                del assessments[0]
            else:
                trace_id = await self._make_trace(attempt, index)
            for assessment in assessments:
                await self._add(trace_id, assessment)
        self._tries["assessed"] += 1
        if linkable := [trace_id for trace_id in theirs if not entities.in_catalog(trace_id)]:
            await self._call("2.0/mlflow/traces/link-to-run", {"run_id": self._run, "trace_ids": linkable})

    async def _make_trace(self, attempt: Attempt, index: int) -> str:
        trace = entities.trace(attempt, index, self._experiment, self._run)
        made = await self._call("3.0/mlflow/traces", {"trace": {"trace_info": trace}})
        trace_id = _id_in(made, "trace", "trace_info", "trace_id")
        # MLflow's client passes over a trace that has no span. Not every server takes one in this way.
        if self._takes_spans:
            spans = Request(entities.spans(attempt, index, trace), headers={"x-mlflow-experiment-id": self._experiment})
            try:
                await self._send("/v1/traces", spans)
            except TryFailed as failure:
                self._takes_spans = self._takes_spans and failure.fault.retryable
        return trace_id

    async def _add_once_ingested(self, trace_id: str, assessment: dict[str, Any]) -> bool:
        """False if this server does not have the agent's trace."""
        while entities.TRACE_ID.fullmatch(trace_id):
            try:
                await self._add(trace_id, assessment)
                return True
            except HttpFailure as failure:
                if failure.status != 404:
                    raise
            if time.monotonic() > self._started + INGESTION_SECONDS:
                break
            await asyncio.sleep(0.5)
        return False

    async def _add(self, trace_id: str, assessment: dict[str, Any]) -> None:
        assessment = assessment | {"trace_id": trace_id}
        if entities.in_catalog(trace_id):
            query = {"sql_warehouse_id": self._config.warehouse} if self._config.warehouse else None
            route = f"4.0/mlflow/traces/{trace_id.removeprefix('trace:/')}/assessments"
            await self._call(route, assessment, query)
        else:
            await self._call(f"3.0/mlflow/traces/{trace_id}/assessments", {"assessment": assessment})

    async def _call(self, route: str, body: Any, query: dict[str, str] | None = None) -> str:
        request = Request(body, "GET" if body is None else "POST", query=query)
        try:
            return await self._send(f"/api/{route}", request)
        except HttpFailure as failure:
            if failure.status not in (502, 503):  # after any other, the write may have been made
                raise
        await asyncio.sleep(backoff_s(1))
        return await self._send(f"/api/{route}", request)

    async def _send(self, path: str, request: Request) -> str:
        request = replace(request, path=with_path(self._url, path))
        async with TimeLimit(REQUEST_SECONDS) as limit, self._client.exchange(request, limit) as reply:
            return await reply.text()

    def _page(self) -> str:
        parts = urlsplit(self._url)
        pages = "ml" if (parts.hostname or "").endswith(_DATABRICKS) else "#"
        root = f"{parts.scheme}://{host_of(self._url)}{parts.path.rstrip('/')}"
        return f"{root}/{pages}/experiments/{self._experiment}/runs/{self._run}"


def _own_cases(report: Report) -> Sequence[CaseResult]:
    """A leg's manifest also plans the cases that were dealt to the other legs."""
    shard = report.manifest.shard
    if shard is None:
        return report.decision.cases
    planned = (case_id for planned in report.manifest.evals for case_id in planned.cases)
    own = {case_id for position, case_id in enumerate(planned) if shard.holds(position)}
    return [case for case in report.decision.cases if case.id in own]


def _id_in(body: str, *keys: str) -> str:
    """An id from the server's answer, fit to be part of a URL."""
    try:
        found = parse_json(body)
        for key in keys:
            found = found[key]
        if entities.TRACE_ID.fullmatch(found):
            return str(found)
    except (ValueError, LookupError, TypeError):
        pass
    raise TryFailed("bad_reply", "the answer is not MLflow's; check `mlflow.url`", body)
