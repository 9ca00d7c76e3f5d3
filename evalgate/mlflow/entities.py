"""Records, as the runs, metrics, traces and assessments of MLflow's REST API."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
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
    return trace_id.startswith("trace:/")


def now_ms() -> int:
    return int(time.time() * 1000)


def run(report: Report, experiment: str) -> dict[str, Any]:
    manifest, origin = report.manifest, report.manifest.origin
    shard = manifest.shard and f"{manifest.shard.index}/{manifest.shard.count}"
    tags = {
        "mlflow.runType": "genai_evaluate",
        "mlflow.source.git.commit": origin.commit,
        "mlflow.source.git.branch": origin.branch,
        "evalgate.verdict": None if shard else report.decision.verdict,
        "evalgate.shard": shard,
        "evalgate.targets": ", ".join(target.location for target in manifest.targets),
        "evalgate.pull_request": origin.pull_request,
        "evalgate.run_url": origin.run_url,
    }
    return {
        "experiment_id": experiment,
        "run_name": f"{report.title} shard {shard}" if shard else report.title,
        "start_time": int(datetime.fromisoformat(manifest.started_at).timestamp() * 1000),
        "tags": [{"key": key, "value": _text(value, 1000)} for key, value in tags.items() if value],
    }


def metrics(cases: Sequence[CaseResult]) -> list[dict[str, Any]]:
    """Over all targets, and for each of several."""
    values = dict(_figures("eval", cases))
    targets = dict.fromkeys(case.target for case in cases)
    for target in targets if len(targets) > 1 else ():
        values.update(_figures(f"target/{_name(target)}", [case for case in cases if case.target == target]))
    at = now_ms()
    measured = ((key, value) for key, value in values.items() if value is not None)
    return [{"key": key, "value": value, "timestamp": at, "step": 0} for key, value in measured]


def _figures(prefix: str, cases: Sequence[CaseResult]) -> Iterator[tuple[str, float | None]]:
    counts, measured = count(cases), measure(cases)
    figures = {"total": counts.planned, "scored": counts.graded, "pass_rate": counts.pass_rate, **asdict(counts)}
    figures |= {name: getattr(measured, name) for name in RUN_METRICS}
    figures |= {f"score/{_name(name)}": mean for name, mean in measured.scores.items()}
    return ((f"{prefix}/{name}", value) for name, value in figures.items())


def trace(attempt: Attempt, index: int, experiment: str, run_id: str) -> dict[str, Any]:
    """For a turn that has no trace of the agent's own."""
    turn = attempt.turns[index]
    return {
        "trace_id": f"tr-{uuid4().hex}",
        "trace_location": {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment}},
        "request_time": attempt.started_at or datetime.now(UTC).isoformat(),
        "execution_duration": f"{turn.latency_s or 0:.3f}s",
        "state": "ERROR" if turn.unanswered else "OK",
        "request_preview": _text(turn.message, 1000),
        "response_preview": _text(turn.reply, 1000),
        "trace_metadata": {"mlflow.sourceRun": run_id, "mlflow.trace.session": _text(attempt.id, 250)},
        "tags": {"mlflow.traceName": _text(attempt.case.id, 250)},
    }


def spans(attempt: Attempt, index: int, trace: dict[str, Any]) -> dict[str, Any]:
    """The one span of such a trace, in OTLP's JSON."""
    turn = attempt.turns[index]
    start = datetime.fromisoformat(trace["request_time"]).timestamp()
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
        "status": {"code": 1 if trace["state"] == "OK" else 2},
        "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def assessments(attempt: Attempt, index: int, run_id: str) -> list[dict[str, Any]]:
    """One for each check of a turn and, on the last turn, one for the trial."""
    last = len(attempt.turns) - 1
    place = {"case": attempt.case.id, "target": attempt.target.name, "trial": attempt.trial, "turn": index + 1}
    about = {key: _text(value, 250) for key, value in place.items()} | {"mlflow.assessment.sourceRunId": run_id}
    found = [_outcome(attempt)] if index == last else []
    found += [_of_check(each) for each in attempt.checks if each.applicable and min(max(each.turn, 0), last) == index]
    uses = Counter[str]()
    for each in found:
        uses[name := each["assessment_name"]] += 1
        each["assessment_name"] = name if uses[name] == 1 else f"{name}_{uses[name]}"
        each["metadata"] |= about
    return found


def _of_check(check: CheckResult) -> dict[str, Any]:
    judged = grader_of(check) != "local"
    value = check.score if judged and check.score is not None else check.passed
    words = [check.expected and f"Expected {check.expected}", check.actual and f"Got {check.actual}", check.reason]
    facts = {"severity": "soft" if check.soft else "gate", "passed": check.passed, "score": check.score}
    return {
        "assessment_name": _name(check.name),
        "source": {"source_type": "LLM_JUDGE" if judged else "CODE", "source_id": f"evalgate/{check.kind}"},
        "feedback": _error("ungraded", check.reason) if check.passed is None else {"value": value},
        "rationale": "\n".join(_text(each, 2000) for each in words if each),
        "metadata": {key: str(fact).lower() for key, fact in facts.items() if fact is not None},
    }


def _outcome(attempt: Attempt) -> dict[str, Any]:
    feedback: dict[str, Any] = {"value": attempt.disposition == "passed"}
    if attempt.disposition == "infrastructure_failure":
        fault = attempt.fault
        feedback = _error(fault.category, fault.message) if fault else _error("ungraded", None)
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
