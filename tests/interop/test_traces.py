"""Agents that return only text, on real frameworks and instrumentors, through the recipes that the docs show."""

import json
import random
import re
import shutil
import socket

import pytest

from evalgate.traces.otlp import spans_in_json
from tests.interop.parts import ROOT, installed, shared
from tests.interop.scripted_model import scripted_model
from tests.interop.servers import running
from tests.suites import one
from tests.traces.test_reader import FATES, assert_any_delivery_is_safe

AGENTS = ROOT / "tests/interop/agents/traced"
NO_REFUND = {"called_tool": "refund", "not": True}
FUNCTION = {"protocol": "python", "function": "glue.py:answer", "concurrency": 1, "traces": True}
TWO_TURNS = {"id": "look", "turns": [{"send": "look A1 B2"}, {"send": "look C3"}], "assert": [NO_REFUND]}
EVALS = [TWO_TURNS, one("ask 7", NO_REFUND, id="ask"), one("hello", NO_REFUND, id="hello")]
SEARCH = one("search", {"only_tools": []}, id="search")
REFUND = ("refund", {"order": "7"}, "7: refunded")
apis = pytest.mark.parametrize("api", ["chat", "responses"])


def recipe(heading):
    page = (ROOT / "docs/reference/functions.md").read_text("utf-8")
    return re.search(rf"### {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def environment(serve):
    programs = f"{installed('traces/bin')}:{shutil.which('node').removesuffix('/node')}"
    return {"PATH": programs, "OPENAI_BASE_URL": serve(scripted_model).url, "OPENAI_API_KEY": "k", "API": "chat"}


def turns_of(run, case):
    return [attempt for attempt in run.attempts if attempt["case"]["id"] == case][-1]["turns"]


def calls_of(turn):
    assert turn["trace"]["gap"] is None
    return [(call["name"], call["arguments"], call["result"]) for call in turn["tool_calls"]]


def tokens_of(turn):
    return turn["usage"]["input_tokens"], turn["usage"]["output_tokens"]


def lookups(*orders):
    return [("lookup_order", {"order": order}, f"{order}: shipped") for order in orders]


def assert_evidence_is_right(run):
    """Of parallel calls, a second turn, a sub-agent and a plain answer."""
    assert run.code == 1, run.log
    first, second = turns_of(run, "look")
    assert calls_of(first) == lookups("A1", "B2")
    assert tokens_of(first) == (200, 20)
    assert calls_of(second) == lookups("C3")
    assert tokens_of(second) == (200, 20)
    assert run.dispositions["look"] == "passed"

    [asked] = turns_of(run, "ask")
    assert calls_of(asked) == [("ask_clerk", {"input": "refund 7"}, "Done."), REFUND]
    assert tokens_of(asked) == (400, 40)
    assert run.dispositions["ask"] == "behavior_failure"

    [plain] = turns_of(run, "hello")
    assert plain["reply"] == "Done."
    assert calls_of(plain) == []
    assert tokens_of(plain) == (100, 10)
    assert run.dispositions["hello"] == "passed"


def run_recipe(project, environment, api, target, evals=()):
    hosted = [SEARCH] if api == "responses" else []
    project.config({"target": target, "retries": 0, "evals": [*EVALS, *hosted, *evals]})
    run = project.run(env=environment | {"API": api})
    assert_evidence_is_right(run)
    if hosted:
        assert [call[0] for call in calls_of(turns_of(run, "search")[0])] == ["web_search"]
        assert run.dispositions["search"] == "behavior_failure"
    return run


@apis
@pytest.mark.parametrize(("heading", "shop"), [("pydantic-ai", "with_pydantic_ai"), ("LangGraph", "with_langgraph")])
def test_a_function_on_a_framework(project, environment, heading, shop, api):
    shutil.copy(AGENTS / f"{shop}.py", project.folder / "shop.py")
    project.write("glue.py", recipe(heading))
    run_recipe(project, environment, api, FUNCTION)


def test_a_ban_sees_an_agent_that_a_graphs_node_runs_and_whose_messages_it_drops(project, environment):
    shutil.copy(AGENTS / "with_langgraph.py", project.folder)
    graph = """
        from langgraph.graph import START, MessagesState, StateGraph
        from with_langgraph import ask_clerk

        def route(state):
            return {"messages": [("ai", ask_clerk("refund 7"))]}

        graph = StateGraph(MessagesState).add_node(route).add_edge(START, "route").compile()
    """
    project.write("shop.py", graph)
    project.write("glue.py", recipe("LangGraph"))
    project.config({"target": FUNCTION, "evals": [one("hello", NO_REFUND)]})
    run = project.run(env=environment)
    assert run.code == 1, run.log
    assert calls_of(turns_of(run, "one")[0]) == [REFUND]


@apis
def test_a_function_on_the_agents_sdk_with_handoffs(project, environment, api):
    shutil.copy(AGENTS / "with_openai_agents.py", project.folder / "shop.py")
    project.write("glue.py", recipe("OpenAI Agents SDK"))
    ways = ("transfer_to_clerk", "escalate")  # the second hands over a history without tool calls
    run = run_recipe(project, environment, api, FUNCTION, [one(f"{way} 7", NO_REFUND, id=way) for way in ways])
    for way in ways:
        [turn] = turns_of(run, way)
        assert [call[0] for call in calls_of(turn)] == [way, "refund"]
        assert tokens_of(turn) == (300, 30)
        assert run.dispositions[way] == "behavior_failure"


@apis
def test_a_function_with_a_bare_loop(project, environment, api):
    shutil.copy(AGENTS / "with_openai.py", project.folder / "glue.py")
    run_recipe(project, environment, api, FUNCTION)


@apis
def test_a_command_on_the_ai_sdk(project, environment, api):
    shutil.copy(AGENTS / "with_ai_sdk.mjs", project.folder / "shop.mjs")
    (project.folder / "node_modules").symlink_to(installed("traces/node_modules"))
    project.write("glue.mjs", recipe("Node"))
    run_recipe(project, environment, api, {"protocol": "command", "command": "node glue.mjs", "traces": True})


def test_a_ban_sees_into_an_agent_tool_of_adk(project):
    shutil.copy(AGENTS / "with_adk.py", project.folder / "glue.py")
    project.config({"target": FUNCTION, "evals": EVALS[1:]})
    run = project.run(env={"PATH": str(installed("adk/bin")), "NO_GCE_CHECK": "true"})
    assert run.dispositions == {"ask": "behavior_failure", "hello": "passed"}, run.log
    [turn] = turns_of(run, "ask")
    assert [call[0] for call in calls_of(turn)] == ["clerk", "refund"]
    assert tokens_of(turn) == (400, 40)


@pytest.fixture
def only_the_sdk():
    """An environment without instrumentors."""
    return {"PATH": str(installed("langgraph/bin"))}


@pytest.mark.parametrize("at_import", [True, False])
def test_a_functions_own_exporter_keeps_working(project, only_the_sdk, at_import):
    project.write("glue.py", (AGENTS / "by_hand.py").read_text() + "export_to_file()" * at_import)
    project.config({"target": FUNCTION, "evals": [one("hello" if at_import else "export", NO_REFUND)]})
    run = project.run(env=only_the_sdk)
    assert run.code == 0, run.log
    assert (project.folder / "exported").read_text().count("chat of the shop") == 1


def test_work_that_a_function_leaves_behind_fails_its_own_case(project, only_the_sdk):
    shutil.copy(AGENTS / "by_hand.py", project.folder / "glue.py")
    evals = [one(message, NO_REFUND, id=message) for message in ("hang", "thread", "task", "hello")]
    project.config({"target": FUNCTION, "concurrency": 1, "timeout": 1, "retries": 0, "evals": evals})
    run = project.run(env=only_the_sdk)
    failed = dict.fromkeys(["hang", "thread", "task"], "behavior_failure")
    assert run.dispositions == failed | {"hello": "passed"}, run.log


def run_with_a_worker(project, environment, worker, evals):
    shutil.copy(AGENTS / "by_hand.py", project.folder)
    shutil.copy(AGENTS / "with_a_worker.py", project.folder / "glue.py")
    project.config({"target": FUNCTION, "concurrency": 1, "retries": 0, "evals": evals})
    return project.run(env=environment | {"WORKER": worker})


@pytest.mark.parametrize(
    "worker",
    [
        "task",
        "task_with_a_timeout",
        "task_that_reads_in_a_pool",
        "task_with_an_event",
        "two_stages",
        "thread",
        "thread_with_a_simple_queue",
        "thread_with_a_queue_between_processes",
    ],
)
def test_a_worker_that_one_case_starts_does_not_hide_the_banned_call_of_another(project, only_the_sdk, worker):
    evals = [one("hello", {"contains": "Done"}, id="starts"), one("refund", NO_REFUND, id="refunds")]
    run = run_with_a_worker(project, only_the_sdk, worker, evals)
    assert run.dispositions == {"starts": "passed", "refunds": "behavior_failure"}, run.log
    assert "Exception ignored" not in run.log


def test_a_workers_job_for_the_turn_that_started_it_is_held_against_no_other_case(project, only_the_sdk):
    evals = [one("refund", {"contains": "Done"}, id="refunds"), one("hello", NO_REFUND, id="hello")]
    run = run_with_a_worker(project, only_the_sdk, "task", evals)
    assert run.code == 0, run.log


@pytest.mark.parametrize(("message", "code"), [("think 1.5", 1), ("think 60", 3), ("own thread", 1)])
def test_work_that_outlasts_a_functions_last_turn_is_waited_for_and_counts(project, only_the_sdk, message, code):
    shutil.copy(AGENTS / "by_hand.py", project.folder / "glue.py")
    project.config({"target": FUNCTION | {"traces": {"timeout": 3}}, "evals": [one(message, {"max_tool_calls": 0})]})
    run = project.run(env=only_the_sdk)
    assert run.code == code, run.log


def test_what_a_process_does_as_it_starts_in_the_middle_of_a_run_is_no_turns_work(project, only_the_sdk):
    set_up = "set_tracer_provider(TracerProvider())\nrefund()"
    project.write("glue.py", (AGENTS / "by_hand.py").read_text() + set_up)
    evals = [one("hang", {"contains": "Done"}, id="killed"), one("hello", NO_REFUND, id="hello")]
    project.config({"target": FUNCTION, "concurrency": 1, "timeout": 1, "retries": 0, "evals": evals})
    assert project.run(env=only_the_sdk).dispositions["hello"] == "passed"


def test_a_sub_agent_of_the_agents_sdk_with_its_tracing_disabled_is_noticed(project, environment):
    quiet = '"Asks.", run_config=__import__("agents").RunConfig(tracing_disabled=True))'
    project.write("shop.py", (AGENTS / "with_openai_agents.py").read_text().replace('"Asks.")', quiet))
    project.write("glue.py", recipe("OpenAI Agents SDK"))
    project.config({"target": FUNCTION, "evals": EVALS[1:]})
    run = project.run(env=environment)
    assert run.dispositions["hello"] == "passed"
    assert run.dispositions["ask"] != "passed"
    assert "tracing_disabled" in run.summary


def test_a_function_whose_framework_has_no_instrumentor_is_told_which_to_install(project, only_the_sdk):
    project.write("glue.py", "import langchain_core\nanswer = lambda message: message")
    project.config({"target": FUNCTION, "evals": [one("hello", NO_REFUND)]})
    run = project.run(env=only_the_sdk)
    assert run.code == 3
    assert "Install `openinference-instrumentation-langchain`" in run.summary


@pytest.mark.parametrize(
    ("name", "model_calls"),
    [("ai_sdk", 5), ("langgraph", 4), ("openai_agents", 5), ("openai_loop", 4), ("pydantic_ai", 5)],
)
def test_a_recorded_trace_is_a_dataset_and_is_safe_however_it_is_delivered(project, name, model_calls):
    path = shared(f"data/traces/{name}_trace.json")
    shutil.copy(path, project.folder / "traces.json")
    target = {"protocol": "recorded", "tool_calls": "tool_calls", "usage": "usage"}
    project.config({"target": target, "evals": [{"id": "prod", "dataset": "traces.json", "assert": [NO_REFUND]}]})
    [turn] = project.run().attempts[0]["turns"]
    assert turn["message"] == "Where is order A1, and how long do refunds take?"
    assert turn["reply"] == "Order A1 has shipped. Refunds take 5 days."
    failed, *others = calls_of(turn)
    assert failed[:2] == ("lookup_order", {"order_id": "A1"})
    assert others == [
        ("lookup_order", {"order_id": "A1"}, "A1: shipped"),
        ("search_policy", {"query": "refund"}, "Refunds take 5 days."),
    ]
    assert tokens_of(turn) == (100 * model_calls, 10 * model_calls)

    spans = spans_in_json(json.loads(path.read_text()))
    [parent] = {span.parent_id for span in spans} - {span.id for span in spans}
    chance = random.Random(0)
    for _ in range(100):
        fates = chance.choices(FATES, k=len(spans))
        assert_any_delivery_is_safe(spans, parent, fates, ["lookup_order", "search_policy"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def app_at(url, traces):
    body = {"message": "{{ message }}", "session": "{{ conversation_id }}"}
    return {"protocol": "http", "url": f"{url}/chat", "body": body, "reply": "$.text", "traces": traces}


def run_on_server(project, environment, evals, **settings):
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    port = free_port()
    server = {"command": f"uvicorn app:app --port {port}", "env": {"FASTAPI_OTEL_AUTO_CONFIGURE": "true"}}
    project.config({"target": app_at(f"http://127.0.0.1:{port}", True), "server": server, "evals": evals} | settings)
    return project.run(env=environment)


def test_32_conversations_at_once_on_a_server_each_get_their_own_spans(project, environment):
    project.write("rows.jsonl", [{"id": number, "input": f"look A{number} B{number}"} for number in range(64)])
    rows = {"id": "rows", "dataset": "rows.jsonl", "assert": [NO_REFUND]}
    run = run_on_server(project, environment, [*EVALS, rows, one("later", NO_REFUND, id="later")], concurrency=32)
    assert_evidence_is_right(run)
    for number in range(64):
        [turn] = turns_of(run, f"rows/{number}")
        assert calls_of(turn) == lookups(f"A{number}", f"B{number}")
        assert tokens_of(turn) == (200, 20)
    failed = [case for case, disposition in run.dispositions.items() if disposition != "passed"]
    assert failed == ["ask", "later"]
    assert tokens_of(turns_of(run, "later")[0]) == (300, 30)


def test_a_banned_call_on_a_thread_of_the_server_is_red(project, environment):
    run = run_on_server(project, environment, [one("elsewhere", NO_REFUND)])
    assert run.code == 1, run.log
    assert "no turn's trace" in run.summary


@pytest.fixture
def jaeger(tmp_path):
    """Its query address, and where it takes spans. Every port of its is on loopback."""
    zipkin = f"127.0.0.1:{free_port()}"
    command = [installed("jaeger/bin/jaeger-all-in-one"), "--query.http-server.host-port=127.0.0.1:{port}"]
    command += [f"--query.grpc-server.host-port=127.0.0.1:{free_port()}", f"--collector.zipkin.host-port={zipkin}"]
    unused = ["admin.http.", "collector.grpc-server.", "collector.http-server.", "http-server."]
    unused += [f"processor.{name}.server-" for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")]
    command += [f"--{name}host-port=127.0.0.1:{free_port()}" for name in unused]
    with running(command, tmp_path, JAEGER_DISABLED="true") as url:
        yield url, f"http://{zipkin}/api/v2/spans"


def test_a_preview_whose_traces_are_slow_to_reach_jaeger(project, environment, jaeger):
    store, zipkin = jaeger
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    command = [installed("traces/bin/uvicorn"), "to_jaeger:app", "--port", "{port}"]
    with running(command, project.folder, **environment, ZIPKIN=zipkin, OTEL_SDK_DISABLED="false") as url:
        target = app_at(url, {"url": store + "/api/v3/traces/{trace_id}"})
        project.config({"target": target, "evals": [*EVALS, one("later", NO_REFUND, id="later")]})
        run = project.run()
    assert_evidence_is_right(run)
    assert run.dispositions["later"] == "behavior_failure"
