"""Reporting to a fake MLflow. tests/interop/test_mlflow.py reads results back from a real one."""

import time

import pytest

from evalgate.mlflow import reporter as mlflow
from tests.fakes.server import Reset, Response, Server, sse
from tests.targets.samples import item_done, message_item

TURNS = [
    {"send": "first words", "assert": [{"contains": "first"}, {"contains": "absent", "soft": True}]},
    {"send": "second words", "assert": [{"equals": "wrong", "name": "tone: a/b"}]},
]


class Tracking(Server):
    """`refuse(request)` may give a Response in place of MLflow's."""

    def __init__(self):
        super().__init__(self._answer)
        self.refuse = lambda request: None

    def _answer(self, request):
        if refusal := self.refuse(request):
            return refusal
        if request.path.endswith("get-by-name"):
            return Response({"error_code": "RESOURCE_DOES_NOT_EXIST"}, 404)
        if request.path.endswith("/traces"):
            return Response(request.json)
        return Response({"experiment_id": "7", "run": {"info": {"run_id": "r1"}}})

    def sent(self, ending):
        return [request.json for request in self.posts if request.path.endswith(ending)]

    @property
    def metrics(self):
        return {each["key"]: each["value"] for each in self.sent("log-batch")[-1]["metrics"]}

    @property
    def tags(self):
        return {each["key"]: each["value"] for each in self.sent("runs/create")[-1]["tags"]}

    @property
    def feedback(self):
        """By trace, then by name."""
        found = {}
        for body in self.sent("/assessments"):
            each = body.get("assessment", body)
            found.setdefault(each["trace_id"], {})[each["assessment_name"]] = each["feedback"]
        return found


@pytest.fixture
def tracking(closing):
    return closing(Tracking())


@pytest.fixture
def run(project, agent, tracking):
    def start(*arguments, **config):
        settings = {"url": tracking.url, "experiment": "evals", "token": "dapi-secret", "warehouse": "w1"}
        defaults = {"target": {"url": agent.url}, "retries": 0, "evals": [{"id": "talk", "turns": TURNS}]}
        project.config(defaults | config | {"mlflow": settings | config.get("mlflow", {})})
        return project.run(*arguments)

    return start


@pytest.fixture
def traced(serve):
    """An AppKit target whose turns have these trace ids."""

    def target(*trace_ids):
        left = list(trace_ids)

        def answer(_):
            trace = {"type": "appkit.metadata", "data": {"mlflowTraceId": left.pop(0)}}
            return sse([trace, item_done(message_item("first")), {"type": "response.completed"}])

        return {"protocol": "appkit", "url": serve(answer).url, "ready_timeout": 0}

    return target


ON_EACH_TURN = [
    {"contains": {"value": True}, "contains_2": {"value": False}},
    {"evalgate": {"value": False}, "tone__a_b": {"value": False}},
]


def test_a_run_has_metrics_a_verdict_and_a_trace_for_each_turn(run, tracking):
    result = run()
    assert (result.code, tracking.tags["evalgate.verdict"]) == (1, "failed")
    assert tracking.metrics.items() >= {"eval/total": 1, "eval/passed": 0, "eval/score/contains": 0.5}.items()
    assert list(tracking.feedback.values()) == ON_EACH_TURN
    assert tracking.requests[-1].json["status"] == "FINISHED"
    assert {request.headers["Authorization"] for request in tracking.requests} == {"Bearer dapi-secret"}
    assert f"{tracking.url}/#/experiments/7/runs/r1" in result.summary


def test_the_agents_own_traces_are_used_once_they_have_arrived(run, tracking, traced):
    late = [Response({"error_code": "RESOURCE_DOES_NOT_EXIST"}, 404)]
    tracking.refuse = lambda request: late.pop() if late and "tr-1" in request.path else None
    run(target=traced("tr-1", "trace:/main.evals/abc"))
    assert tracking.feedback == dict(zip(["tr-1", "trace:/main.evals/abc"], ON_EACH_TURN, strict=True))
    assert (tracking.sent("/traces"), tracking.sent("link-to-run")) == ([], [{"run_id": "r1", "trace_ids": ["tr-1"]}])
    queries = [
        each.query for each in tracking.posts if each.path == "/api/4.0/mlflow/traces/main.evals/abc/assessments"
    ]
    assert queries == [{"sql_warehouse_id": "w1"}] * 2


def test_a_trace_id_cannot_choose_the_route(run, tracking, traced):
    run(target=traced("../../runs/delete?", "trace:/../x"))
    assert len(tracking.sent("mlflow/traces")) == 2
    assert all(trace_id.startswith("tr-") for trace_id in tracking.feedback)


def test_a_server_that_takes_no_spans_still_gets_the_assessments(run, tracking):
    tracking.refuse = lambda request: request.path == "/v1/traces" and Response(status=404)
    assert "warning" not in run().log
    assert (list(tracking.feedback.values()), len(tracking.sent("/v1/traces"))) == (ON_EACH_TURN, 1)


def test_a_turn_that_failed_is_an_error_and_not_a_score(run, agent, tracking):
    agent.reply = lambda message: Response(status=500)
    assert run().code == 3
    [feedback] = tracking.feedback.values()
    assert feedback["evalgate"]["error"]["error_code"] == "HTTP_STATUS"
    assert "eval/pass_rate" not in tracking.metrics


def test_a_shard_reports_its_own_cases_and_no_verdict(run, tracking):
    evals = [{"id": f"e{number}", "send": "hi", "assert": [{"contains": "hi"}]} for number in range(6)]
    own = len(run("--shard", "1/2", evals=evals).attempts)
    assert 0 < own < 6
    assert tracking.metrics["eval/total"] == own
    assert tracking.metrics["eval/pass_rate"] == 1
    assert len(tracking.feedback) == own
    assert tracking.tags["evalgate.shard"] == "1/2"
    assert tracking.tags.get("evalgate.verdict") is None


def test_a_shard_that_ends_early_counts_the_cases_that_it_left(run, tracking):
    evals = [{"id": f"e{number}", "send": "hi", "assert": [{"contains": "hi"}]} for number in range(6)]
    run("--shard", "2/2", evals=evals, max_calls=1, concurrency=1)
    assert [tracking.metrics[f"eval/{name}"] for name in ("total", "passed", "infrastructure_failure")] == [3, 1, 2]


def test_each_of_several_targets_has_its_metrics(run, agent, tracking):
    run(target=None, targets={"a": {"url": agent.url}, "b": {"url": agent.url}})
    assert [tracking.metrics[f"{prefix}/total"] for prefix in ("eval", "target/a", "target/b")] == [2, 1, 1]


def test_a_private_run_sends_no_conversation(run, tracking):
    run(report={"private": True})
    assert list(tracking.feedback.values()) == ON_EACH_TURN
    assert not [each for each in tracking.requests if b"words" in each.body or b"absent" in each.body]


def drop(_):
    raise Reset


@pytest.mark.parametrize(
    "refuse",
    [
        lambda _: Response({"message": "bad token dapi-secret"}, 403),
        lambda _: Response("<html>Welcome"),
        lambda _: Response({"experiment": {"experiment_id": ["x"]}}),
        lambda _: Response(status=429, headers={"Retry-After": 86400}),
        drop,
    ],
    ids=["forbidden", "a web page", "wrong type", "throttled", "dropped"],
)
def test_a_failure_is_one_warning_and_leaves_the_verdict(run, tracking, refuse):
    tracking.refuse = refuse
    result = run()
    assert (result.code, result.log.count("nothing was reported to MLflow")) == (1, 1)
    assert "dapi-secret" not in result.everything


@pytest.mark.parametrize(("status", "writes"), [(502, 2), (503, 2), (500, 1), (504, 1)])
def test_a_write_is_repeated_once_and_only_if_it_cannot_have_been_made(run, tracking, status, writes):
    refusal = Response(status=status, headers={"Retry-After": 86400})
    tracking.refuse = lambda request: request.path.endswith("runs/create") and refusal
    assert "nothing was reported to MLflow" in run().log
    assert len(tracking.sent("runs/create")) == writes


def test_failing_writes_are_given_up_and_the_run_is_closed(run, tracking):
    tracking.refuse = lambda request: request.path.endswith("/traces") and Response(status=500)
    result = run(evals=[{"id": "e", "repeats": 40, "send": "hi", "assert": [{"contains": "hi"}]}])
    assert (result.code, tracking.requests[-1].json["status"]) == (0, "FINISHED")
    assert "Assessments are missing for 40 trials" in result.log
    assert len(tracking.sent("/traces")) < 20


def test_a_server_that_hangs_is_left_behind(run, tracking, monkeypatch):
    monkeypatch.setattr(mlflow, "ASSESSING_SECONDS", 0.05)
    tracking.refuse = lambda request: request.path.endswith("/traces") and time.sleep(30)
    result = run()
    assert (result.code, tracking.sent("runs/update")[0]["status"]) == (1, "FINISHED")
    assert "the limit of 0.05 s was reached" in result.log
