"""Each protocol against a server, or a client, that its makers wrote."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx2
import pytest

from tests.fakes.server import Response, sse
from tests.files.samples import DARK, PDF
from tests.foundry.team import DIRECT, HOSTED
from tests.interop.parts import installed
from tests.interop.servers import running
from tests.project import BASE_ENVIRONMENT
from tests.targets.samples import SAMPLES

SCRIPTS = Path(__file__).parent / "agents"
TARGETS = {
    "appkit": ("appkit.mjs", {"protocol": "appkit", "agent": "demo"}),
    "responses": ("azure_host.py", {"protocol": "openai-responses", "path": "/responses"}),
    "responses, streamed": ("azure_host.py", {"protocol": "openai-responses", "path": "/responses", "stream": True}),
    "responses, unstored": (
        "azure_host.py",
        {"protocol": "openai-responses", "path": "/responses", "body": {"store": False}},
    ),
    "ag-ui": ("pydantic_adapters.py", {"protocol": "ag-ui"}),
    "ai-sdk": ("pydantic_adapters.py", {"protocol": "ai-sdk"}),
    "ai": ("vercel_ai.mjs", {"protocol": "ai-sdk"}),
    "mlflow": ("mlflow_server.py", {"protocol": "openai-responses", "path": "/invocations"}),
    "mlflow, streamed": ("mlflow_server.py", {"protocol": "openai-responses", "path": "/responses", "stream": True}),
}
A2A = {
    f"a2a {version}{', streamed' * stream}": (f"a2a_server.py {version}", {"protocol": "a2a", "stream": stream})
    for version in ("0.3", "1.0")
    for stream in (False, True)
}


@pytest.fixture(scope="module")
def url_of(tmp_path_factory):
    """Starts each server when it is first needed."""
    with ExitStack() as stack:

        @cache
        def start(server):
            script, *arguments = server.split()
            folder = tmp_path_factory.mktemp("server")
            if script.endswith(".py"):
                python = installed("mlflow/bin/python" if script.startswith("mlflow") else "agents/bin/python")
                command = [python, SCRIPTS / script, "{port}", *arguments]
                return stack.enter_context(running(command, folder))
            (folder / "node_modules").symlink_to(installed(f"{Path(script).stem}/node_modules"))
            command = ["node", shutil.copy(SCRIPTS / script, folder), "{port}"]
            return stack.enter_context(running(command, folder, DATABRICKS_WORKSPACE_ID="1", NODE_ENV="production"))

        yield start


@pytest.fixture
def run(project, url_of):
    def start(name, evals, **settings):
        server, target = (TARGETS | A2A)[name]
        listed = [{"id": key, "turns": turns} for key, turns in evals.items()]
        project.config(
            {"target": target | settings | {"url": url_of(server)}, "retries": 0, "timeout": 40, "evals": listed}
        )
        return project.run()

    return start


def turn(message, reply, *checks, **fields):
    return {"send": message, "assert": [{"equals": reply}, *checks], **fields}


def refund(order):
    return turn("refund order 42", "The tool said: done", {"called_tool": "refund", "with": {"order": order}})


FILES_SEEN = f"image/png {DARK.hex()}, application/pdf {PDF.hex()}"


def turns_with_files(project):
    """The agent tells the type and the bytes of each file in the conversation. The second turn attaches none."""
    project.write("a.png", DARK)
    project.write("a.pdf", PDF)
    return [turn("files", FILES_SEEN, attach=["a.png", "a.pdf"]), turn("files", FILES_SEEN)]


@pytest.mark.parametrize("name", ["responses", "responses, unstored", "ag-ui", "ai-sdk", "ai"])
def test_files_arrive_whole_and_stay_in_the_history(project, run, name):
    result = run(name, {"e": turns_with_files(project)})
    assert result.code == 0, result.log


@pytest.mark.parametrize("name", A2A)
def test_files_arrive_whole_over_a2a(project, run, name):
    result = run(name, {"e": turns_with_files(project)[:1]})  # its history is the agent's to keep
    assert result.code == 0, result.log


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
def test_the_vendors_types_take_our_files(project, serve, protocol):
    sample = SAMPLES[protocol]
    server = serve(lambda request: Response(sample.document))
    target = sample.target | {"url": server.url, "stream": False}
    project.config({"target": target, "evals": [{"id": "e", "turns": turns_with_files(project)[:1]}]})
    project.run()
    body = server.posts[0].json
    parts = body.get("messages", body.get("input"))[-1]["content"]
    command = [installed("agents/bin/python"), SCRIPTS / "vendor_parts.py", protocol]
    seen = subprocess.check_output(command, input=json.dumps(parts), text=True, env=BASE_ENVIRONMENT, timeout=200)
    assert seen.strip() == FILES_SEEN


@pytest.mark.parametrize("name", TARGETS)
def test_two_turns_with_a_tool_call_pass_and_wrong_ones_fail(run, name):
    recall = turn("and now", "You began with: refund order 42", {"max_tool_calls": 0})
    wrong_reply = turn("and now", "You began with: and now")
    result = run(
        name, {"right": [refund(42), recall], "call": [refund(43), recall], "reply": [refund(42), wrong_reply]}
    )
    assert result.dispositions == {"right": "passed", "call": "behavior_failure", "reply": "behavior_failure"}, (
        result.log
    )
    assert result.code == 1


@pytest.mark.parametrize("name", A2A)
def test_a2a_turns_pass_and_a_wrong_one_fails(run, name):
    evals = {
        "context": [turn("hello", "Hello."), turn("and now", "You began with: hello")],
        "task": [turn("refund", "A draft.\n\nWhich order?"), turn("42", "The same task began with: refund")],
        "wrong": [turn("hello", "Hello."), turn("and now", "You began with: and now")],
    }
    result = run(name, evals)
    assert result.dispositions == {"context": "passed", "task": "passed", "wrong": "behavior_failure"}, result.log


@pytest.mark.parametrize("name", ["a2a 0.3", "a2a 1.0, streamed"])
def test_a2a_without_a_card(project, serve, url_of, name):
    def forward(request):
        if request.method == "GET":
            return Response(status=404)
        headers = {key: request.headers[key] for key in ("Content-Type", "A2A-Version")}
        answer = httpx2.post(f"{url_of(server)}/rpc", content=request.body, headers=headers, trust_env=False)
        return Response(answer.content, answer.status_code, {"Content-Type": answer.headers["content-type"]})

    server, target = A2A[name]
    url_of(server)
    project.config({"target": target | {"url": serve(forward).url}, "evals": [{"id": "e", **turn("hello", "Hello.")}]})
    result = project.run()
    assert result.code == 0, result.log


@pytest.mark.parametrize(("name", "message"), [*((name, "fail") for name in TARGETS | A2A), ("appkit", "throw")])
def test_an_agents_error_is_infrastructure_with_its_cause(run, name, message):
    result = run(name, {"e": [turn(message, "Well")]})
    assert result.code == 3
    assert "out of coffee" in result.attempts[0]["fault"]["detail"]


@pytest.mark.parametrize("name", [name for name in TARGETS if name != "appkit"])
def test_the_caller_runs_a_tool_or_leaves_it_open(run, name):
    recall = turn("and now", "You began with: locate order 1")
    answered = turn("locate order 1", "The tool said: Oslo", tool_results={"locate": "Oslo"})
    left_open = {"send": "locate order 1", "assert": [{"called_tool": "locate"}]}
    result = run(name, {"answered": [answered, recall], "open": [left_open, recall]})
    assert result.code == 0, result.log


@pytest.mark.parametrize("name", ["ag-ui", "ai-sdk", "ai"])
def test_tool_results_stay_in_the_history(run, name):
    result = run(name, {"e": [refund(42), turn("recall", "Tools said: done")]})
    assert result.code == 0, result.log


@pytest.mark.parametrize("name", ["appkit", "ag-ui", "ai-sdk", "ai"])
@pytest.mark.parametrize(("approve", "approval", "said"), [([], "denied", "denied"), (["erase"], "approved", "done")])
def test_an_approval_is_answered_and_recorded(run, name, approve, approval, said):
    erase = {"send": "erase order 1", "assert": [{"contains": said}]}
    result = run(name, {"e": [erase, turn("and now", "You began with: erase order 1")]}, approve=approve, concurrency=1)
    assert result.code == 0, result.log
    calls = [call for each in result.attempts[0]["turns"] for call in each["tool_calls"]]
    assert [(call["name"], call["arguments"], call["approval"]) for call in calls] == [
        ("erase", {"order": 1}, approval)
    ]


def test_a_system_message_that_ai_refuses_is_named(run):
    result = run("ai", {"e": [turn("hello", "You began with: hello")]}, system="Be brief.")
    assert (result.code, "`ai` refuses a system message" in result.summary) == (3, True)


@pytest.mark.parametrize("name", ["mlflow", "mlflow, streamed"])
def test_mlflow_gives_its_trace_id(run, name):
    [heard] = run(name, {"e": [turn("hello", "You began with: hello")]}).attempts[0]["turns"]
    assert heard["trace_id"].startswith("tr-")


@pytest.mark.parametrize("stream", [False, True])
def test_a_hosted_foundry_agent_is_pinned_to_its_version(team, foundry, url_of, stream):
    """Each version is a container of Microsoft's server, and the endpoint routes to the latest."""
    containers = {version: url_of(f"azure_host.py {version}") for version in "37"}

    def forward(version, request):
        answer = httpx2.post(f"{containers[version]}/responses", json=request.json, trust_env=False)
        return Response(answer.content, answer.status_code, {"Content-Type": answer.headers["content-type"]})

    foundry.host, foundry.agents["support"] = forward, dict.fromkeys(containers, HOSTED)
    turns = [turn("version", "3"), turn("and now", "You began with: version")]
    team.write(target=DIRECT | {"stream": stream}, evals=[{"id": "e", "turns": turns}])
    assert (team.run().code, team.run("--agent", "support:7").code, foundry.sessions) == (0, 1, {})


def test_files_arrive_whole_at_a_hosted_foundry_agent(team, foundry, url_of):
    container = url_of("azure_host.py 3")

    def forward(version, request):
        return Response(httpx2.post(f"{container}/responses", json=request.json, trust_env=False).json())

    foundry.host = forward
    foundry.agents["support"] = {"3": HOSTED}
    team.write(target=DIRECT, evals=[{"id": "e", "turns": turns_with_files(team.project)}])
    result = team.run()
    assert result.code == 0, result.log


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
def test_the_vendors_client_reads_our_samples_as_we_do(project, serve, protocol):
    sample = SAMPLES[protocol]
    server = serve(
        lambda request: sse(sample.events) if request.body and request.json.get("stream") else Response(sample.document)
    )
    command = [installed("agents/bin/python"), SCRIPTS / "vendor_clients.py", protocol, server.url]
    theirs = json.loads(subprocess.check_output(command, env=BASE_ENVIRONMENT, timeout=200))
    ours = []
    for stream in (True, False):
        target = sample.target | {"url": server.url, "stream": stream}
        project.config({"target": target, "evals": [{"id": "e", "send": "hi", "assert": [{"contains": "42"}]}]})
        [heard] = project.run().attempts[0]["turns"]
        calls = [[call["id"], call["name"], call["arguments"]] for call in heard["tool_calls"]]
        ours.append(
            [heard["reply"], calls, [heard["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output")]]
        )
    assert ours == theirs
