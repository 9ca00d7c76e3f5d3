"""Through the real databricks-sdk."""

import sys

import pytest

from tests.datasets.warehouse import CLIENT, TOKEN, Warehouse
from tests.fakes.server import Response


def row(text):
    return {"messages": [{"role": "user", "content": text}]}, {"facts": {"value": [text]}}


@pytest.fixture
def warehouse(closing):
    server = closing(Warehouse())
    server.rows = [row(f"q{number}") for number in range(5)]
    return server


@pytest.fixture
def run(project, agent, warehouse):
    def run(*arguments, env=None, **dataset):
        table = {"id": "uc", "dataset": {"table": "main.evals.faq"} | dataset}
        project.config(
            {
                "target": {"url": agent.url},
                "evals": [
                    table | {"assert": [{"contains_all": "{{ expectations.facts.value }}"}]},
                    {"id": "other", "send": "hi", "assert": [{"equals": "hi"}]},
                ],
                "gate": {"max_infrastructure_rate": 1},
            }
        )
        return project.run(*arguments, env=warehouse.environment | (env or {}))

    return run


def test_every_chunk_is_read_and_ids_do_not_depend_on_the_order(run, warehouse, agent):
    warehouse.states = ["PENDING", "RUNNING", "SUCCEEDED"]
    first = run()
    assert first.code == 0
    assert sorted(agent.messages) == ["hi", "q0", "q1", "q2", "q3", "q4"]
    assert warehouse.queries[0]["statement"] == "SELECT inputs, expectations FROM main.evals.faq"
    warehouse.rows.reverse()
    second = run()
    assert list(second.dispositions) == list(first.dispositions)
    assert second.manifest["datasets"] == first.manifest["datasets"]
    assert first.manifest["datasets"][0]["mode"] == "table"


def test_the_limit_and_the_warehouse_reach_the_query(run, warehouse):
    run(limit=5, warehouse="wh2")
    [query] = warehouse.queries
    assert query["warehouse_id"] == "wh2"
    assert query["statement"][-8:] == " LIMIT 5"


def test_a_service_principal_signs_in_by_secret_or_by_github(run, warehouse):
    principal = {"DATABRICKS_TOKEN": "", "DATABRICKS_CLIENT_ID": CLIENT[0]}
    assert run(env=principal | {"DATABRICKS_CLIENT_SECRET": CLIENT[1]}).code == 0
    github = {
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{warehouse.url}/github-token?v=2",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "t",
    }
    assert run(env=principal | github).code == 0


def test_a_python_eval_reads_inputs_and_expectations(project, agent, warehouse):
    project.config({"target": {"url": agent.url}})
    project.write(
        "evals/uc.eval.py",
        """
        from evalgate import case, equals

        @case(dataset={"table": "main.evals.faq"})
        async def faq(t):
            await t.send(t.input["messages"][0]["content"])
            t.check(t.reply, equals(t.expected["facts"]["value"][0]))
        """,
    )
    assert project.run(env=warehouse.environment).results["counts"]["passed"] == 5


def assert_one_inconclusive_case(run, cause):
    assert run.code == 3
    assert run.dispositions == {"uc": "infrastructure_failure", "other": "passed"}
    assert cause in next(each["fault"]["message"] for each in run.attempts if each["case"]["id"] == "uc")
    assert "secret" not in run.everything
    assert TOKEN not in run.everything


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("rows", [], "has no rows"),
        ("rows", [row("a"), (None, "secret")], "row 2: `inputs` is empty"),
        ("rows", [('{"secret', None)], "row 1: `inputs` starts like JSON"),
        ("states", ["FAILED"], "TABLE_OR_VIEW_NOT_FOUND"),
        ("states", ["CANCELED"], "ended as CANCELED"),
        ("manifest", {"total_row_count": 6}, "5 rows came of 6"),
        ("manifest", {"truncated": True}, "cut short"),
        ("failure", Response("<html>secret</html>"), "cannot be read"),
        ("failure", Response("secret \0", 500), "cannot be read"),
    ],
)
def test_an_unreadable_or_empty_table_is_one_case_that_no_rate_excuses(run, warehouse, setting, value, cause):
    setattr(warehouse, setting, value)
    assert_one_inconclusive_case(run(), cause)


def test_a_refused_token_is_named_but_not_shown(run):
    assert_one_inconclusive_case(run(env={"DATABRICKS_TOKEN": "secret-0123456789"}), "Invalid access token")


def test_without_credentials_nothing_is_tried(run, warehouse):
    assert_one_inconclusive_case(run(env={"DATABRICKS_TOKEN": ""}), "Set DATABRICKS_HOST, and either")
    assert warehouse.requests == []


@pytest.mark.parametrize(
    ("setting", "value"), [("states", ["PENDING"]), ("failure", Response({}, 429, {"Retry-After": 86400}))]
)
def test_a_warehouse_that_never_answers_ends_at_the_deadline(run, warehouse, setting, value):
    setattr(warehouse, setting, value)
    ended = run("--deadline", 0.5)
    assert ended.code == 3
    assert "no result came within 0.5 s" in ended.everything


@pytest.mark.parametrize("table", ["faq", "a.b.c.d", "a.b.c; DROP TABLE d", "a.b.`c`", "a.b.c\n", "a.b.é"])
def test_only_a_plain_three_part_name_reaches_sql(run, warehouse, table):
    refused = run(table=table)
    assert refused.code == 2
    assert warehouse.requests == []
    assert "Write catalog.schema.table" in refused.log


def test_no_warehouse_is_exit_2(run):
    refused = run(env={"DATABRICKS_WAREHOUSE_ID": ""})
    assert refused.code == 2
    assert "DATABRICKS_WAREHOUSE_ID" in refused.log


def test_without_the_sdk_the_install_command_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "databricks.sdk", None)
    refused = run()
    assert refused.code == 2
    assert "pip install '.[databricks]'" in refused.log
