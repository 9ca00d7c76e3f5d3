"""Results reach a real MLflow server, and its own client reads them back."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.fakes.server import Response, sse
from tests.interop.parts import installed
from tests.interop.servers import QUIET, running
from tests.project import BASE_ENVIRONMENT
from tests.targets.samples import item_done, message_item

OFFLINE = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
TURNS = [
    {"send": "one", "assert": [{"contains": "one"}, {"contains": "absent", "soft": True}]},
    {"send": "two 🙂", "assert": [{"equals": "wrong", "name": "tone: a/b"}]},
]
VALUES = [{"contains": True, "contains_2": False}, {"evalgate": False, "tone__a_b": False}]


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    options = ["--host", "127.0.0.1", "--port", "{port}", "--workers", "1", "--backend-store-uri", "sqlite:///m.db"]
    with running(
        [installed("mlflow/bin/mlflow"), "server", *options], tmp_path_factory.mktemp("mlflow"), **OFFLINE
    ) as url:
        yield url


@pytest.fixture
def client(tracking, tmp_path):
    def ask(*words):
        command = [installed("mlflow/bin/python"), Path(__file__).parent / "agents/mlflow_client.py", tracking, *words]
        environment = BASE_ENVIRONMENT | QUIET | OFFLINE | {"HOME": str(tmp_path), "OTEL_SDK_DISABLED": "false"}
        return json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path, timeout=200))

    return ask


def values(trace):
    return {name: each["value"] for name, each in trace["assessments"].items()}


def test_a_run_its_metrics_and_each_turns_assessments(project, agent, tracking, client):
    agent.reply = lambda message: Response(status=500) if message == "down" else f"{message}!"
    evals = [{"id": "talk", "turns": TURNS}, {"id": "outage", "send": "down", "assert": ["succeeded"]}]
    mlflow = {"url": tracking, "experiment": "new one"}
    project.config({"target": {"url": agent.url}, "retries": 0, "mlflow": mlflow, "evals": evals})
    result = project.run()
    assert "to MLflow" not in result.log
    run = client("read", "new one")
    assert (run["status"], run["tags"]["evalgate.verdict"]) == ("FINISHED", "failed")
    assert run["metrics"].items() >= {"eval/total": 2, "eval/scored": 1, "eval/score/contains": 0.5}.items()
    assert run["id"] in result.summary
    traces = {each["said"][0]: each for each in run["traces"]}
    assert [values(traces[turn["send"]]) for turn in TURNS] == VALUES
    assert traces["two 🙂"]["said"][1] == "two 🙂!"
    assert "wrong" in traces["two 🙂"]["assessments"]["tone__a_b"]["rationale"]
    assert traces["down"]["assessments"]["evalgate"]["error"] == "HTTP_STATUS"


def test_the_agents_trace_is_assessed_and_one_that_never_arrives_is_replaced(project, serve, tracking, client):
    own = client("trace", "traced")
    trace_ids = [own, "tr-" + "0" * 32]

    def answer(request):
        trace = {"type": "appkit.metadata", "data": {"mlflowTraceId": trace_ids.pop(0)}}
        return sse([trace, item_done(message_item(request.json["message"])), {"type": "response.completed"}])

    target = {"protocol": "appkit", "url": serve(answer).url, "ready_timeout": 0}
    mlflow = {"url": tracking, "experiment": "traced"}
    project.config({"target": target, "mlflow": mlflow, "evals": [{"id": "talk", "turns": TURNS}]})
    assert "to MLflow" not in project.run().log
    traces = sorted(client("read", "traced")["traces"], key=lambda each: each["id"] != own)
    assert (traces[0]["id"], list(map(values, traces))) == (own, VALUES)
