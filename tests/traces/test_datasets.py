"""A file of traces as a dataset."""

import pytest

from tests.suites import one, suite
from tests.traces.spans import GenAI, OpenInference, call_of, export, run_of, span

RECORDED = {"protocol": "recorded", "tool_calls": "tool_calls", "context": "context", "usage": "usage"}
CHECKS = [{"contains": "Done"}, {"called_tool": "refund", "not": True}, {"max_tokens": 220}]
FINE, BANNED, CUT, CUT_BANNED, HEALTH = (digit * 32 for digit in "12345")


def graded(project, name="traces.jsonl", target=RECORDED, checks=CHECKS):
    project.config({"target": target, "evals": [{"id": "prod", "dataset": name, "assert": checks}]})
    return project.run()


def test_split_and_mixed_batches_are_regrouped_and_graded_as_recorded(project):
    traces = {
        FINE: run_of(["lookup"], ""),
        BANNED: run_of([("ask_clerk", ["refund"])], convention=OpenInference),
        CUT: run_of(["lookup"], "")[:2],
        CUT_BANNED: run_of(["refund"], "")[:1],
        HEALTH: [span("GET /health", "")],
    }
    lines = []
    for position in range(10):
        batch = [export(spans[position : position + 1], trace) for trace, spans in traces.items()]
        lines.append({"resourceSpans": [resource for one in batch for resource in one["resourceSpans"]]})
    project.write("traces.jsonl", [*lines, lines[0]])
    run = graded(project)
    assert run.dispositions == {
        f"prod/{FINE}": "passed",
        f"prod/{BANNED}": "behavior_failure",
        f"prod/{CUT}": "infrastructure_failure",
        f"prod/{CUT_BANNED}": "behavior_failure",
    }, run.log
    assert "no model call and no tool call is left out" in run.log


def write_traces_without_a_message(project):
    cut = {CUT: [GenAI.tool("", call_of("lookup"))], CUT_BANNED: [GenAI.tool("", call_of("refund"))]}
    project.write("traces.jsonl", [export(spans, trace) for trace, spans in ({FINE: run_of([], "")} | cut).items()])


def test_a_trace_without_the_users_message_could_not_run_and_still_breaks_a_ban(project):
    write_traces_without_a_message(project)
    assert graded(project).dispositions == {
        f"prod/{FINE}": "passed",
        f"prod/{CUT}": "infrastructure_failure",
        f"prod/{CUT_BANNED}": "behavior_failure",
    }


def test_such_a_trace_is_not_replayed(project, agent):
    write_traces_without_a_message(project)
    agent.reply = lambda message: "Done."
    run = graded(project, target={"url": agent.url}, checks=[{"contains": "Done"}])
    assert run.dispositions[f"prod/{CUT}"] == "infrastructure_failure"
    assert agent.messages == ["hello"]


def test_one_export_is_replayed_against_an_agent(project, agent):
    project.write("traces.json", export(run_of(["lookup"], asked="where is A1?")))
    agent.reply = lambda message: "Done."
    run = graded(project, "traces.json", {"url": agent.url}, [{"equals": "{{ reply }}"}])
    assert run.code == 0, run.log
    assert agent.messages == ["where is A1?"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"info": {"trace_id": "tr-1"}, "data": {"spans": [{}]}}, "an MLflow trace"),
        ({"data": [{"traceID": "1", "spans": [{}]}]}, "a Jaeger trace"),
        ({"traceId": "1", "spans": [{"name": "llm"}]}, "a Phoenix trace"),
        ({"traceId": "1", "type": "GENERATION", "startTime": "2026"}, "a Langfuse observation"),
        ({"OperationId": "1", "DependencyType": "GenAI"}, "an Application Insights row"),
        ({"tables": [{"name": "PrimaryResult", "rows": []}]}, "a query result of Application Insights"),
        ({"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "no ids"}]}]}]}, "not OTLP JSON"),
        (b"PAR1\x15\x00PAR1", "is Parquet"),
        (b"\x00\x00\x00\x02\x0a\x00", "is OTLP in protobuf"),
    ],
)
def test_another_format_is_named(project, row, message):
    project.write("traces.json", row)
    run = graded(project, "traces.json")
    assert run.code == 2
    assert message in run.log


def test_a_format_that_is_not_known_is_refused(project):
    project.write("rows.avro", b"Obj")
    assert "is of no known format" in graded(project, "rows.avro").log


def test_another_tools_rows_still_serve_an_eval_that_reads_their_columns(project, agent):
    project.write("rows.jsonl", [{"traceId": "1", "type": "GENERATION", "startTime": "2026", "prompt": "4"}])
    project.config(suite(agent, one("{{ prompt }}", dataset="rows.jsonl")))
    run = project.run()
    assert run.code == 0, run.log
    assert "a Langfuse observation, and is read as a plain row" in run.log


def test_they_also_serve_an_eval_in_python_whose_columns_are_unknown(project, agent):
    project.write("evals/rows.jsonl", [{"info": {"question": "4"}, "data": {"spans": []}}])
    script = """
        from evalgate import case

        @case(dataset="rows.jsonl")
        async def asks(t):
            await t.send(t.row["info"]["question"])
            t.succeeded()
    """
    project.write("evals/shop.eval.py", script)
    project.config({"target": {"url": agent.url}})
    run = project.run()
    assert run.code == 0, run.log


def test_a_column_named_tables_does_not_make_rows_an_export(project, agent):
    project.write("rows.jsonl", [{"input": "4", "tables": [{"name": "orders"}]}])
    project.config(suite(agent, one("{{ input }}", dataset="rows.jsonl")))
    assert "Application Insights" not in project.run().log
