"""Agents that are built on real frameworks, with scripted models."""

import json
import shutil
import subprocess

import httpx2
import pytest

from tests.fakes.agent import completion
from tests.interop.parts import installed
from tests.interop.servers import running
from tests.interop.test_protocols import SCRIPTS, refund, turn, turns_with_files
from tests.suites import numbered
from tests.targets.test_programs import SECRET, UNRULY

RECALL = turn("and now", "You began with: refund order 42", {"max_tool_calls": 0})
EVALS = {
    "right": [refund(42), RECALL],
    "call": [refund(43), RECALL],
    "reply": [refund(42), turn("and now", "You began with: and now")],
    "apart": [turn("hello", "You began with: hello")],
}
GRAPHS = ("nested", "structured", "direct", "hosted", "gives_up", "limited", "per_call", "paused")
ANSWERING_APPS = ("message", "last_agent", "unsummarized", "callback", "recovers")
NO_ERASING = {"called_tool": "erase", "with": {"city": "Sydney"}, "not": True}
NO_SECRET = {"contains": "secret", "not": True}
servers = pytest.mark.parametrize("protocol", ["langgraph", "adk"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def langgraph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("langgraph")
    shutil.copy(SCRIPTS / "shop_langgraph.py", folder / "shop.py")
    shutil.copy(SCRIPTS / "answers_langgraph.py", folder / "answers.py")
    graphs = {"shop": "./shop.py:graph"} | {name: f"./answers.py:{name}" for name in GRAPHS}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    command = [installed("langgraph/bin/langgraph"), "dev", "--no-browser", "--no-reload", "--port", "{port}"]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}
    with running([*command, "--n-jobs-per-worker", "8"], folder, **quiet) as url:
        yield url


@pytest.fixture(scope="module")
def adk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adk")
    (folder / "shop").mkdir()
    shutil.copy(SCRIPTS / "shop_adk.py", folder / "shop/agent.py")
    for app in (
        *ANSWERING_APPS,
        "output",
        "data",
        "question",
        "tool_node",
        "broken",
        "silent",
        "plain",
        "nested",
        "state",
    ):
        (folder / app).mkdir()
        shutil.copy(SCRIPTS / "answers_adk.py", folder / app / "agent.py")
    in_memory = [f"--{kind}_service_uri=memory://" for kind in ("session", "artifact", "memory")]
    command = [installed("adk/bin/adk"), "api_server", "--no-reload", "--port", "{port}", *in_memory, "."]
    with running(command, folder, NO_GCE_CHECK="true") as url:  # or it would probe the metadata address
        yield url


@pytest.fixture(scope="module")
def ag_ui(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ag-ui")
    for script in ("answers_langgraph.py", "shop_langgraph.py", "ag_ui_langgraph_server.py"):
        shutil.copy(SCRIPTS / script, folder)
    command = [installed("ag-ui-langgraph/bin/uvicorn"), "ag_ui_langgraph_server:app", "--port", "{port}"]
    with running(command, folder, LANGSMITH_TRACING="false") as url:
        yield url


@pytest.fixture(scope="module")
def fastapi(tmp_path_factory):
    command = [installed("openai-agents/bin/uvicorn"), "--app-dir", SCRIPTS, "shop_fastapi:app", "--port", "{port}"]
    with running(command, tmp_path_factory.mktemp("fastapi"), PYTHONDONTWRITEBYTECODE="1") as url:
        yield url


@pytest.fixture
def gate(project):
    def run(target, evals=EVALS, env=None):
        listed = [{"id": key, "turns": turns} for key, turns in evals.items()]
        project.config({"target": target, "retries": 0, "evals": listed})
        return project.run(env=env)

    return run


@pytest.fixture
def served(request, protocol, stream):
    return {"protocol": protocol, "url": request.getfixturevalue(protocol), "agent": "shop", "stream": stream}


def first_turn(result, case="right"):
    return next(each["turns"][0] for each in result.attempts if each["case"]["id"] == case)


def assert_gated(result, tokens=None):
    expected = {"right": "passed", "call": "behavior_failure", "reply": "behavior_failure", "apart": "passed"}
    assert (result.code, result.dispositions) == (1, expected), result.log
    usage = first_turn(result).get("usage")
    assert (usage and (usage["input_tokens"], usage["output_tokens"])) == tokens


@servers
@streamed_or_not
def test_a_frameworks_own_server_is_gated_with_no_glue(gate, served):
    result = gate(served)
    assert_gated(result, tokens=(20, 10))
    assert "done" in str(first_turn(result)["tool_calls"][0]["result"])


@servers
@streamed_or_not
def test_files_arrive_whole_and_stay_in_the_history(project, gate, served):
    result = gate(served, {"files": turns_with_files(project)})
    assert result.code == 0, result.log


def test_files_arrive_whole_at_a_graph_behind_ag_ui(project, gate, ag_ui):
    result = gate({"protocol": "ag-ui", "url": f"{ag_ui}/shop"}, {"files": turns_with_files(project)})
    assert result.code == 0, result.log


@servers
@streamed_or_not
def test_a_crash_is_no_reply(gate, served):
    result = gate(served, {"crash": [{"send": "fail", "assert": [{"contains": "forbidden", "not": True}]}]})
    assert (result.code, result.dispositions) == (3, {"crash": "infrastructure_failure"})


@pytest.mark.parametrize(("protocol", "tool"), [("langgraph", "erase"), ("langgraph", "close"), ("adk", "erase")])
@streamed_or_not
@pytest.mark.parametrize("approved", [True, False])
def test_a_tool_that_asks_first_runs_only_if_it_is_approved(gate, served, tool, approved):
    checks = [{"called_tool": tool, "with": {"order": 7}}, {"contains": "said: done", "not": not approved}]
    turns = [{"send": f"{tool} order 7", "assert": checks}, turn("and now", f"You began with: {tool} order 7")]
    result = gate(served | {"approve": [tool if approved else "refund"]}, {"right": turns})
    assert result.code == 0, result.log
    assert [call["approval"] for call in first_turn(result)["tool_calls"]] == ["approved" if approved else "denied"]
    assert first_turn(result)["usage"]["input_tokens"] == 20


@pytest.fixture
def ask(request, gate):
    """Runs one case on a graph or an app, with the protocol's default settings."""

    def run(protocol, name, *checks, send=("hi",), **settings):
        url = request.getfixturevalue(protocol.replace("-", "_"))
        target = {"url": f"{url}/{name}"} if protocol == "ag-ui" else {"url": url, "agent": name}
        turns = [{"send": message, "assert": list(checks)} for message in send]
        return gate(target | {"protocol": protocol} | settings, {"right": turns})

    return run


def replies(result):
    return [turn["reply"] for turn in result.attempts[0]["turns"]]


graph_servers = pytest.mark.parametrize("protocol", ["langgraph", "ag-ui"])


@graph_servers
@pytest.mark.parametrize("graph", ["nested", "hosted"])
def test_a_ban_sees_the_calls_of_a_sub_agent_and_of_the_provider(ask, protocol, graph):
    result = ask(protocol, graph, NO_ERASING)
    assert result.code == 1, result.log
    assert all(isinstance(call["arguments"], dict) for call in first_turn(result)["tool_calls"])


def test_arguments_that_come_only_in_a_snapshot_are_read(ask):
    result = ask("ag-ui", "streaming", NO_ERASING)
    assert result.code == 1, result.log
    assert replies(result) == ["Sydney"]


@graph_servers
@pytest.mark.parametrize(("graph", "reply"), [("structured", '{"city": "Sydney"}'), ("direct", "Sydney")])
def test_a_structured_response_and_a_tools_direct_answer_are_the_reply(ask, protocol, graph, reply):
    assert replies(ask(protocol, graph, NO_SECRET, send=("hi", "again"))) == [reply, reply]


@pytest.mark.parametrize(
    ("protocol", "name"), [("langgraph", "gives_up"), ("ag-ui", "gives_up"), ("adk", "broken"), ("adk", "silent")]
)
def test_an_agent_that_gave_no_answer_passes_no_ban(ask, protocol, name):
    assert ask(protocol, name, NO_SECRET).dispositions == {"right": "infrastructure_failure"}


@pytest.mark.parametrize(
    ("protocol", "graph"), [("langgraph", "limited"), ("langgraph", "paused"), ("ag-ui", "per_call")]
)
def test_a_graph_that_stopped_early_did_not_succeed(ask, protocol, graph):
    assert ask(protocol, graph, "succeeded").code == 1


@pytest.mark.parametrize(("protocol", "name"), [("langgraph", "per_call"), ("adk", "tool_node")])
@pytest.mark.parametrize("approved", [True, False])
def test_a_call_that_asks_by_itself_runs_only_if_it_is_approved(ask, protocol, name, approved):
    result = ask(protocol, name, {"called_tool": "erase"}, approve=["erase" if approved else "refund"])
    assert result.code == 0, result.log
    assert ("done" in json.dumps(first_turn(result))) == approved


@streamed_or_not
@pytest.mark.parametrize(
    ("app", "reply"),
    [(app, "Sydney") for app in ANSWERING_APPS] + [("output", "Canberra\n\nSydney"), ("data", '{"city": "Sydney"}')],
)
def test_the_reply_is_what_an_adk_app_shows_its_user(ask, app, reply, stream):
    assert replies(ask("adk", app, NO_SECRET, stream=stream)) == [reply]


def test_a_workflows_question_is_the_reply_and_the_next_message_answers_it(ask):
    assert replies(ask("adk", "question", {"only_tools": []}, send=("hi", "Yes"))) == ["Sydney?", "You said: Yes"]


@pytest.mark.parametrize("code", ["JAILBREAK", "MODEL_ARMOR", "MALFORMED_FUNCTION_CALL"])
def test_a_reply_that_the_model_blocked_or_botched_is_graded(ask, code):
    result = ask("adk", "plain", NO_SECRET, "succeeded", send=(code,))
    assert [check["passed"] for check in result.attempts[0]["checks"]] == [True, False]


def test_a_ban_says_which_calls_it_cannot_see(ask):
    assert "inside an `AgentTool`" in ask("adk", "nested", NO_ERASING).summary
    assert "inside an `AgentTool`" not in ask("adk", "nested", NO_SECRET).summary
    assert "tokens of sub-agents" in ask("langgraph", "nested", NO_ERASING, stream=False).summary


WRITE_EVAL_SET = """
from google.adk.evaluation.eval_set import EvalSet
turn = {
    "user_content": {"parts": [{"text": "refund order 42"}]},
    "final_response": {"parts": [{"text": "The tool said: done"}]},
    "intermediate_data": {"tool_uses": [{"name": "refund", "args": {"order": 42}}]},
}
print(EvalSet(eval_set_id="shop", eval_cases=[{"eval_id": "refund", "conversation": [turn]}]).model_dump_json())
"""


def test_an_eval_set_that_adk_wrote_is_a_dataset(project, adk):
    command = [installed("adk/bin/python"), "-c", WRITE_EVAL_SET]
    project.write("shop.evalset.json", subprocess.check_output(command, env={"NO_GCE_CHECK": "true"}))
    checks = [{"equals": "{{ expected }}"}, {"tool_sequence": "{{ expected_tools }}", "order": "exact"}]
    evals = [{"id": "shop", "dataset": "shop.evalset.json", "assert": checks}]
    project.config({"target": {"protocol": "adk", "url": adk, "agent": "shop"}, "evals": evals})
    assert project.run().dispositions == {"shop/refund": "passed"}


def test_an_eval_sets_first_state_reaches_the_agent(project, adk):
    case = {"conversation": [{"user_content": {"parts": [{"text": "hi"}]}}], "session_input": {"state": {"city": "Oz"}}}
    project.write("shop.evalset.json", {"eval_cases": [case]})
    evals = [{"id": "shop", "dataset": "shop.evalset.json", "assert": [{"equals": "Oz"}]}]
    project.config({"target": {"protocol": "adk", "url": adk, "agent": "state"}, "evals": evals})
    assert replies(project.run()) == ["Oz"]


ASKED = {"protocol": "http", "body": {"text": "{{ message }}", "chat": "{{ conversation_id }}"}}
ASKED |= {"reply": "answer", "tool_calls": "steps"}


def test_a_token_expires_in_the_middle_of_a_run(gate, fastapi):
    auth = {"token_url": f"{fastapi}/token", "client_id": "gate", "client_secret": "the-client-secret"}
    assert_gated(gate(ASKED | {"url": f"{fastapi}/chat", "auth": auth}))
    assert httpx2.get(f"{fastapi}/tokens", trust_env=False).json() > 1


def test_an_api_that_answers_202_is_polled(gate, fastapi):
    assert_gated(gate(ASKED | {"url": f"{fastapi}/jobs", "poll": True}))


def scripted(request):
    messages = request.json["messages"]
    said = [each["content"] for each in messages if each["role"] == "user"]
    if messages[-1]["role"] == "tool":
        response = completion(f"The tool said: {messages[-1]['content']}")
    elif said[-1].startswith("refund"):
        response = completion(
            None, tools=[("refund", {"order": int(said[-1].split()[-1])})], finish_reason="tool_calls"
        )
    else:
        response = completion(f"You began with: {said[0]}")
    response.body |= {"id": "c1", "object": "chat.completion", "created": 1}
    response.body["usage"]["total_tokens"] = 15
    return response


@pytest.mark.parametrize(
    ("framework", "environment"),
    [("pydantic_ai", "agents"), ("openai_agents", "openai-agents"), ("langgraph", "langgraph")],
)
def test_a_function_may_report_its_frameworks_own_objects(gate, project, serve, framework, environment):
    shutil.copy(SCRIPTS / f"shop_{framework}.py", project.folder / "shop.py")
    shutil.copy(SCRIPTS / f"glue_{framework}.py", project.folder / "glue.py")
    env = {"PATH": str(installed(f"{environment}/bin")), "OPENAI_BASE_URL": serve(scripted).url, "OPENAI_API_KEY": "k"}
    assert_gated(gate({"protocol": "python", "function": "glue.py:answer", "concurrency": 2}, env=env), (20, 10))


def test_a_command_may_report_the_ai_sdks_own_objects(gate, project):
    shutil.copy(SCRIPTS / "shop.mjs", project.folder)
    shutil.copy(SCRIPTS / "glue.mjs", project.folder)
    (project.folder / "node_modules").symlink_to(installed("vercel_ai/node_modules"))
    assert_gated(gate({"protocol": "command", "command": "node glue.mjs"}), (20, 10))


def test_an_unruly_function_among_pydantic_1_and_no_evalgate_costs_only_its_own_cases(project):
    python = installed("pydantic1/bin/python")
    assert subprocess.run([python, "-c", "import evalgate"], cwd=project.folder, capture_output=True).returncode
    project.write("unruly.py", UNRULY)
    project.write("app.py", "import pydantic\nfrom unruly import answer\nassert pydantic.VERSION.startswith('1.')")
    target = {"protocol": "python", "function": "app:answer", "interpreter": str(python)}
    project.config({"target": target, "timeout": 3, "retries": 1, "evals": [numbered(project, 20)]})
    result = project.run(env={"OPENAI_API_KEY": SECRET})
    failed = {case for case, disposition in result.dispositions.items() if disposition != "passed"}
    assert (result.code, failed, SECRET in result.everything) == (3, {f"rows/{each}" for each in "1234"}, False)
