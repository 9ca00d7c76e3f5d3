"""MLflow's own client. Usage: mlflow_client.py URL trace|read EXPERIMENT"""

import json
import sys

import mlflow

url, verb, name = sys.argv[1:]
mlflow.set_tracking_uri(url)
experiment = mlflow.set_experiment(name).experiment_id
client = mlflow.MlflowClient()


def trace():
    """As an agent would."""
    with mlflow.start_span("agent") as span:
        span.set_inputs("hi")
    mlflow.flush_trace_async_logging()
    return span.trace_id


def described(found):
    info = found.info
    assessments = {
        each.name: {"value": each.value, "error": each.error_code, "rationale": each.rationale}
        for each in info.assessments
    }
    return {
        "id": info.trace_id,
        "said": [found.data.spans[0].inputs, found.data.spans[0].outputs],
        "assessments": assessments,
    }


def read():
    [run] = client.search_runs([experiment])
    traces = client.search_traces(locations=[experiment], run_id=run.info.run_id)
    return {
        "id": run.info.run_id,
        "status": run.info.status,
        "metrics": run.data.metrics,
        "tags": run.data.tags,
        "traces": [described(each) for each in traces],
    }


print(json.dumps({"trace": trace, "read": read}[verb]()))
