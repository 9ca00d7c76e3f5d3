"""Reports a run to MLflow: its metrics, and each check as an assessment on its own turn's trace."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from evalgate.auth.tokens import tokens_for
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import parse_json
from evalgate.base.manifest import Link
from evalgate.base.records import Attempt
from evalgate.base.retries import RetryPolicy
from evalgate.base.text import clip, counted
from evalgate.base.time_limits import TimeLimit
from evalgate.config.runtime import Machine, Runtime
from evalgate.gate.decision import CaseResult
from evalgate.mlflow import entities
from evalgate.net.client import HttpClient, Tokens
from evalgate.net.failures import HttpFailure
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
_RETRY_ONCE = RetryPolicy(retries=1)
_METRICS_A_BATCH = 900
_DATABRICKS = (".databricks.com", ".azuredatabricks.net")


def report_to_mlflow(config: MlflowConfig, report: Report, runtime: Runtime) -> Link | None:
    """Gives the link to the run, if one was made. Whatever fails is one warning."""
    machine = runtime.machine
    try:
        reporter = _Reporter(config, checked_url(config.url), report, tokens_for(config.auth, runtime))
    except ValueError as error:
        machine.console.warn(f"nothing was reported to MLflow: {error}.")
        return None
    asyncio.run(reporter.run())
    if reporter.failures:
        outcome = "not all was reported" if reporter.link else "nothing was reported"
        machine.console.warn(f"{outcome} to MLflow at {host_of(config.url)}: {reporter.explanation(machine)}")
    return reporter.link


class _Reporter:
    def __init__(self, config: MlflowConfig, url: str, report: Report, tokens: Tokens | None) -> None:
        self.link: Link | None = None
        self.failures: list[AttemptFailed] = []
        self._config = config
        self._url = url
        self._report = report
        self._started = time.monotonic()
        headers = {}
        if config.token:
            headers = {"Authorization": f"Bearer {config.token}"}
        self._client = HttpClient(url, headers, Throttle(None, self._started + ASSESSING_SECONDS), tokens)
        self._unassessed_trials = 0
        self._experiment = ""
        self._run = ""
        self._takes_spans = True

    def explanation(self, machine: Machine) -> str:
        fault = self.failures[0].fault
        text = fault.message
        if fault.detail:
            # A server's refusal may quote what it was sent, but a private run's records hold no conversation.
            text += f" ({clip(machine.console.redactor.text(fault.detail), 300)})"
        if self._unassessed_trials:
            return f"{text}. Assessments are missing for {counted(self._unassessed_trials, 'trial')}."
        return f"{text}."

    async def run(self) -> None:
        cases = _cases_to_report(self._report)
        try:
            await self._open_run(cases)
        except AttemptFailed as failure:
            self.failures.append(failure)
        else:
            await self._assess_all(cases)
        if self._run:
            await self._close_run()
        await self._client.aclose()

    async def _open_run(self, cases: Sequence[CaseResult]) -> None:
        self._experiment = await self._experiment_id()
        reply = await self._call("2.0/mlflow/runs/create", entities.run(self._report, self._experiment))
        self._run = _id_in(reply, "run", "info", "run_id")
        self.link = Link(label="MLflow run", url=self._run_url())
        metrics = entities.metrics(cases)
        for start in range(0, len(metrics), _METRICS_A_BATCH):
            batch = {"run_id": self._run, "metrics": metrics[start : start + _METRICS_A_BATCH]}
            await self._call("2.0/mlflow/runs/log-batch", batch)

    async def _close_run(self) -> None:
        ending = {"run_id": self._run, "status": "FINISHED", "end_time": entities.now_ms()}
        try:
            await self._call("2.0/mlflow/runs/update", ending)
        except AttemptFailed as failure:
            self.failures.append(failure)

    async def _experiment_id(self) -> str:
        name = self._config.experiment
        if name.isdecimal():
            return name
        if experiment_id := await self._experiment_named(name):
            return experiment_id
        try:
            return _id_in(await self._call("2.0/mlflow/experiments/create", {"name": name}), "experiment_id")
        except HttpFailure:
            if experiment_id := await self._experiment_named(name):  # another shard was quicker
                return experiment_id
            raise

    async def _experiment_named(self, name: str) -> str | None:
        try:
            reply = await self._call("2.0/mlflow/experiments/get-by-name", None, {"experiment_name": name})
        except HttpFailure as failure:
            if failure.status == 404:
                return None
            raise
        return _id_in(reply, "experiment", "experiment_id")

    async def _assess_all(self, cases: Sequence[CaseResult]) -> None:
        failures_first = sorted(cases, key=lambda case: case.disposition == "passed")
        record_ids = []
        for case in failures_first:
            record_ids += [attempt.id for attempt in case.planned if attempt.disposition != "skipped"]
        self._unassessed_trials = len(record_ids)
        queue = iter(record_ids)
        try:
            async with asyncio.timeout(ASSESSING_SECONDS):
                await asyncio.gather(*(self._assess_from(queue) for _ in range(_WRITERS)))
        except TimeoutError:
            self.failures.insert(0, AttemptFailed("timeout", f"the limit of {ASSESSING_SECONDS:g} s was reached"))

    async def _assess_from(self, queue: Iterator[str]) -> None:
        for record_id in queue:
            if len(self.failures) >= _MOST_FAILURES:
                return
            try:
                await self._assess(self._report.read(record_id))
            except AttemptFailed as failure:
                self.failures.append(failure)

    async def _assess(self, attempt: Attempt) -> None:
        agent_traces = []
        for index, turn in enumerate(attempt.turns):
            assessments = entities.assessments(attempt, index, self._run)
            if not assessments:
                continue
            trace_id = turn.trace_id
            if trace_id and await self._add_once_ingested(trace_id, assessments[0]):
                agent_traces.append(trace_id)
                del assessments[0]
            else:
                trace_id = await self._make_trace(attempt, index)
            for assessment in assessments:
                await self._add(trace_id, assessment)
        self._unassessed_trials -= 1
        linkable = [trace_id for trace_id in agent_traces if not entities.in_catalog(trace_id)]
        if linkable:
            await self._call("2.0/mlflow/traces/link-to-run", {"run_id": self._run, "trace_ids": linkable})

    async def _make_trace(self, attempt: Attempt, index: int) -> str:
        trace = entities.trace(attempt, index, self._experiment, self._run)
        reply = await self._call("3.0/mlflow/traces", {"trace": {"trace_info": trace}})
        trace_id = _id_in(reply, "trace", "trace_info", "trace_id")
        # MLflow's client passes over a trace that has no span. Not every server takes one in this way.
        if self._takes_spans:
            spans = Request(entities.spans(attempt, index, trace), headers={"x-mlflow-experiment-id": self._experiment})
            try:
                await self._send("/v1/traces", spans)
            except AttemptFailed as failure:
                if not failure.fault.retryable:
                    self._takes_spans = False
        return trace_id

    async def _add_once_ingested(self, trace_id: str, assessment: dict[str, Any]) -> bool:
        """Adds an assessment to the agent's own trace. Returns False if this server does not have that trace."""
        if not entities.TRACE_ID.fullmatch(trace_id):
            return False
        while True:
            try:
                await self._add(trace_id, assessment)
                return True
            except HttpFailure as failure:
                if failure.status != 404:
                    raise
            if time.monotonic() > self._started + INGESTION_SECONDS:
                return False
            await asyncio.sleep(0.5)

    async def _add(self, trace_id: str, assessment: dict[str, Any]) -> None:
        assessment = assessment | {"trace_id": trace_id}
        if entities.in_catalog(trace_id):
            query = None
            if self._config.warehouse:
                query = {"sql_warehouse_id": self._config.warehouse}
            route = f"4.0/mlflow/traces/{trace_id.removeprefix('trace:/')}/assessments"
            await self._call(route, assessment, query)
        else:
            await self._call(f"3.0/mlflow/traces/{trace_id}/assessments", {"assessment": assessment})

    async def _call(self, route: str, body: Any, query: dict[str, str] | None = None) -> str:
        method = "GET" if body is None else "POST"
        request = Request(body, method, query=query)

        async def call_once() -> str:
            try:
                return await self._send(f"/api/{route}", request)
            except AttemptFailed as failure:
                # After any other failure, the write may have been made.
                failure.retryable = isinstance(failure, HttpFailure) and failure.status in (502, 503)
                failure.retry_after_s = None  # the job is not held up for as long as the server likes
                raise

        return await _RETRY_ONCE.call(call_once)

    async def _send(self, path: str, request: Request) -> str:
        request = replace(request, path=with_path(self._url, path))
        async with TimeLimit(REQUEST_SECONDS) as limit, self._client.exchange(request, limit) as reply:
            return await reply.text()

    def _run_url(self) -> str:
        parts = urlsplit(self._url)
        pages = "ml" if (parts.hostname or "").endswith(_DATABRICKS) else "#"
        root = f"{parts.scheme}://{host_of(self._url)}{parts.path.rstrip('/')}"
        return f"{root}/{pages}/experiments/{self._experiment}/runs/{self._run}"


def _cases_to_report(report: Report) -> Sequence[CaseResult]:
    """A shard reports only its own cases, though its manifest also plans those of the other shards."""
    shard = report.manifest.plan.shard
    if shard is None:
        return report.decision.cases
    planned_ids: list[str] = []
    for planned in report.manifest.plan.evals:
        planned_ids += planned.cases
    shard_ids = {case_id for position, case_id in enumerate(planned_ids) if shard.holds(position)}
    return [case for case in report.decision.cases if case.id in shard_ids]


def _id_in(body: str, *keys: str) -> str:
    """An id from the server's answer, fit to be part of a URL."""
    try:
        value = parse_json(body)
        for key in keys:
            value = value[key]
        if entities.TRACE_ID.fullmatch(value):
            return str(value)
    except (ValueError, LookupError, TypeError):
        pass
    raise AttemptFailed("bad_reply", "the answer is not MLflow's; check `mlflow.url`", body)
