"""Records, as the runs, metrics, traces and assessments of MLflow's REST API."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from evalgate.base.records import Attempt, CheckResult
from evalgate.base.text import clip
from evalgate.checks.catalog import grader_of
from evalgate.gate.decision import CaseResult
from evalgate.gate.metrics import RUN_METRICS, count, measure
from evalgate.report.report import Report

# An id from an agent becomes part of a URL, so one of any other form is not used.
TRACE_ID = re.compile(r"(trace:/[\w-]+(\.[\w-]+)*/)?[\w-]{1,200}", re.ASCII)
_OUTCOME = "evalgate"  # the name of the assessment that holds a trial's own result


def in_catalog(trace_id: str) -> bool:
    """Whether the trace is stored in Databricks' Unity Catalog."""
    return trace_id.startswith("trace:/")


def now_ms() -> int:
    return int(time.time() * 1000)


def run(report: Report, experiment: str) -> dict[str, Any]:
    manifest = report.manifest
    origin = manifest.presentation.origin
    name = report.title
    shard = None
    verdict = None
    if manifest.plan.shard:
        shard = f"{manifest.plan.shard.index}/{manifest.plan.shard.count}"
        name += f" shard {shard}"
    else:
        verdict = report.decision.verdict
    tags = {
        "mlflow.runType": "genai_evaluate",
        "mlflow.source.git.commit": origin.commit,
        "mlflow.source.git.branch": origin.branch,
        "evalgate.verdict": verdict,
        "evalgate.shard": shard,
        "evalgate.targets": ", ".join(target.location for target in manifest.plan.targets),
        "evalgate.pull_request": origin.pull_request,
        "evalgate.run_url": origin.run_url,
    }
    return {
        "experiment_id": experiment,
        "run_name": name,
        "start_time": int(datetime.fromisoformat(manifest.execution.started_at).timestamp() * 1000),
        "tags": [{"key": key, "value": _text(value, 1000)} for key, value in tags.items() if value],
    }


def metrics(cases: Sequence[CaseResult]) -> list[dict[str, Any]]:
    """The run's metrics over all targets and, if there are several, for each."""
    figures = _figures("eval", cases)
    targets = dict.fromkeys(case.target for case in cases)
    if len(targets) > 1:
        for target in targets:
            figures |= _figures(f"target/{_name(target)}", [case for case in cases if case.target == target])
    timestamp = now_ms()
    measured = {key: value for key, value in figures.items() if value is not None}
    return [{"key": key, "value": value, "timestamp": timestamp, "step": 0} for key, value in measured.items()]


def _figures(prefix: str, cases: Sequence[CaseResult]) -> dict[str, float | None]:
    counts = count(cases)
    measured = measure(cases)
    figures = {"total": counts.planned, "scored": counts.graded, "pass_rate": counts.pass_rate, **asdict(counts)}
    for name in RUN_METRICS:
        figures[name] = getattr(measured, name)
    for name, mean in measured.scores.items():
        figures[f"score/{_name(name)}"] = mean
    return {f"{prefix}/{name}": value for name, value in figures.items()}


def trace(attempt: Attempt, index: int, experiment: str, run_id: str) -> dict[str, Any]:
    """A trace for a turn that has none of the agent's own."""
    turn = attempt.turns[index]
    state = "ERROR" if turn.unanswered else "OK"
    return {
        "trace_id": f"tr-{uuid4().hex}",
        "trace_location": {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment}},
        "request_time": attempt.started_at or datetime.now(UTC).isoformat(),
        "execution_duration": f"{turn.latency_s or 0:.3f}s",
        "state": state,
        "request_preview": _text(turn.message, 1000),
        "response_preview": _text(turn.reply, 1000),
        "trace_metadata": {"mlflow.sourceRun": run_id, "mlflow.trace.session": _text(attempt.id, 250)},
        "tags": {"mlflow.traceName": _text(attempt.case.id, 250)},
    }


def spans(attempt: Attempt, index: int, trace: dict[str, Any]) -> dict[str, Any]:
    """The one span of a trace that `trace` made, in OTLP's JSON."""
    turn = attempt.turns[index]
    start = datetime.fromisoformat(trace["request_time"]).timestamp()
    status_code = 1 if trace["state"] == "OK" else 2
    attributes = {
        "mlflow.spanType": "AGENT",
        "mlflow.spanInputs": _text(turn.message, 20_000),
        "mlflow.spanOutputs": _text(turn.reply, 20_000),
    }
    span = {
        "traceId": trace["trace_id"].removeprefix("tr-"),
        "spanId": uuid4().hex[:16],
        "name": trace["tags"]["mlflow.traceName"],
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int((start + (turn.latency_s or 0)) * 1e9)),
        "status": {"code": status_code},
        "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def assessments(attempt: Attempt, index: int, run_id: str) -> list[dict[str, Any]]:
    """One assessment for each check of a turn and, on the last turn, one for the trial."""
    last = len(attempt.turns) - 1
    entries = []
    if index == last:
        entries.append(_trial_assessment(attempt))
    for check in attempt.checks:
        nearest_turn = min(max(check.turn, 0), last)
        if check.applicable and nearest_turn == index:
            entries.append(_check_assessment(check))

    place = {"case": attempt.case.id, "target": attempt.target.name, "trial": attempt.trial, "turn": index + 1}
    metadata = {key: _text(value, 250) for key, value in place.items()}
    metadata["mlflow.assessment.sourceRunId"] = run_id
    uses = Counter[str]()
    for entry in entries:
        name = entry["assessment_name"]
        uses[name] += 1
        if uses[name] > 1:
            entry["assessment_name"] = f"{name}_{uses[name]}"
        entry["metadata"] |= metadata
    return entries


def _check_assessment(check: CheckResult) -> dict[str, Any]:
    is_judged = grader_of(check) != "local"
    if check.passed is None:
        feedback = _error("ungraded", check.reason)
    elif is_judged and check.score is not None:
        feedback = {"value": check.score}
    else:
        feedback = {"value": check.passed}
    source_type = "LLM_JUDGE" if is_judged else "CODE"
    severity = "soft" if check.soft else "gate"
    facts = {"severity": severity, "passed": check.passed, "score": check.score}
    return {
        "assessment_name": _name(check.name),
        "source": {"source_type": source_type, "source_id": f"evalgate/{check.kind}"},
        "feedback": feedback,
        "rationale": _rationale(check),
        "metadata": {key: str(fact).lower() for key, fact in facts.items() if fact is not None},
    }


def _rationale(check: CheckResult) -> str:
    lines = []
    if check.expected:
        lines.append(f"Expected {check.expected}")
    if check.actual:
        lines.append(f"Got {check.actual}")
    if check.reason:
        lines.append(check.reason)
    return "\n".join(_text(line, 2000) for line in lines)


def _trial_assessment(attempt: Attempt) -> dict[str, Any]:
    feedback: dict[str, Any]
    if attempt.disposition != "infrastructure_failure":
        feedback = {"value": attempt.disposition == "passed"}
    elif attempt.fault:
        feedback = _error(attempt.fault.category, attempt.fault.message)
    else:
        feedback = _error("ungraded", None)
    return {
        "assessment_name": _OUTCOME,
        "source": {"source_type": "CODE", "source_id": "evalgate"},
        "feedback": feedback,
        "metadata": {"disposition": attempt.disposition},
    }


def _error(code: str, message: str | None) -> dict[str, Any]:
    """What could not be graded is neither a pass nor a zero."""
    return {"error": {"error_code": code.upper(), "error_message": _text(message or code, 2000)}}


def _name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:100]


def _text(value: object, length: int) -> str:
    return clip(str(value), length).encode(errors="replace").decode().replace("\0", "")
