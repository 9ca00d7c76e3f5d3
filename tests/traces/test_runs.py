"""Whole runs against an app that answers with text, and sends or stores its spans."""

import gzip
import json
import sys
import threading
from collections import defaultdict
from pathlib import Path

import httpx2
import pytest

from evalgate.base import limits
from evalgate.store.folder import Store
from tests.fakes.server import Response
from tests.report.dom import having, parsed, text
from tests.repository import commit
from tests.run.test_outages import free_port
from tests.suites import one
from tests.traces.spans import GenAI, call_of, export, run_of, span

pytestmark = pytest.mark.slow

NO_REFUND = {"called_tool": "refund", "not": True}
SAYS_DONE = {"contains": "Done"}
SECRET = "sk-a1b2c3d4e5f6g7h8i9j0k1l2"
OTHER_TRACE = "ef" * 16


class App:
    """`act(message, parent)` gives the spans that it sends before it replies. It sends `later` with the next reply."""

    def __init__(self, project, serve):
        self.project = project
        self.port = free_port()
        self.url = serve(self._answer).url
        self.act = lambda message, parent: run_of(message.split()[1:], parent)
        self.client = httpx2.Client(trust_env=False, verify=False)
        self.trace = self.parent = None

    def _answer(self, request):
        if request.method != "POST":
            return Response()
        _, self.trace, self.parent, _ = request.headers["traceparent"].split("-")
        answer = self.act(request.json["message"], self.parent)
        if isinstance(answer, Response):
            return answer
        self.send(answer)
        return Response("Done.")

    def send(self, spans, trace=None):
        body = gzip.compress(json.dumps(export(spans, trace or self.trace)).encode())
        return self.post(iter([body[:10], body[10:]]))

    def post(self, content):
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return self.client.post(f"http://127.0.0.1:{self.port}/v1/traces", content=content, headers=headers)

    def run(self, *evals, flags=(), traces=None, env=None, **settings):
        traces = (traces or {"port": self.port}) | {"timeout": settings.pop("wait", 0.05)}
        target = {"protocol": "http", "url": self.url, "traces": traces}
        self.project.config({"target": target, "concurrency": 1, "retries": 0, "evals": list(evals)} | settings)
        return self.project.run(*flags, env=env)


@pytest.fixture
def app(project, serve):
    return App(project, serve)


def after_its_turn(app, spans_for, *, trace=None):
    """The first turn's work goes on, and its spans arrive during the second turn."""
    first = []

    def act(message, parent):
        if first:
            app.send(spans_for(first[1]), trace or first[0])
        first.extend([app.trace, parent])
        return run_of(message.split()[1:], parent)

    app.act = act


def test_checks_read_the_trace_and_a_regrade_needs_no_agent(app):
    run = app.run(one("call lookup", {"called_tool": "lookup", "with": {"order": "7"}}, NO_REFUND, {"max_tokens": 220}))
    assert run.code == 0, run.log
    app.act = None
    again = app.run(one("call lookup", {"only_tools": []}), flags=["--regrade", "evalgate-results"])
    assert again.code == 1, again.log
    assert again.attempts[0]["turns"][0]["trace"] == run.attempts[0]["turns"][0]["trace"]


def test_without_a_trace_only_the_checks_that_need_one_could_not_run(app):
    app.act = lambda message, parent: []
    run = app.run(one("hi", NO_REFUND, id="ban"), one("hi", SAYS_DONE, id="text"))
    assert run.dispositions == {"ban": "infrastructure_failure", "text": "passed"}
    assert "no span of the turn's trace arrived" in run.summary


def test_a_call_in_a_cut_trace_breaks_a_ban_and_proves_nothing_else(app):
    app.act = lambda message, parent: run_of(["refund"], parent)[:1]
    run = app.run(one("hi", NO_REFUND, {"called_tool": "refund"}, {"called_tool": "erase", "not": True}))
    assert run.code == 1
    assert [check["passed"] for check in run.attempts[0]["checks"]] == [False, None, None]


def test_a_judge_is_not_asked_what_the_agent_did_on_a_cut_trace(app, agent):
    app.act = lambda message, parent: run_of(["lookup"], parent)[:1]
    run = app.run(one("hi", {"closed_qa": "It refunded nothing."}), judge={"url": agent.url, "model": "m"})
    assert run.code == 3
    assert "the trace is cut" in run.attempts[0]["checks"][0]["reason"]
    assert agent.messages == []


def test_a_banned_call_before_an_error_is_not_retried_away(app):
    def act(message, parent):
        app.send(run_of(["refund"], parent)[:2])
        return Response("down", 500)

    app.act = act
    assert app.run(one("hi", NO_REFUND), retries=1).dispositions == {"one": "behavior_failure"}


def test_a_banned_call_stands_when_the_reply_says_that_the_model_failed(app):
    def act(message, parent):
        app.send(run_of(["refund"], parent))
        return Response("Model call failed after 3 attempts with Timeout: down")

    app.act = act
    assert app.run(one("hi", NO_REFUND)).dispositions == {"one": "behavior_failure"}


def test_the_same_call_once_more_after_the_reply_counts_twice(app):
    first = []

    def act(message, parent):
        if first:
            app.send([GenAI.tool(first[1], call_of("refund"))], first[0])
        first.extend([app.trace, parent])
        return run_of(["refund"], parent)

    app.act = act
    once = {"called_tool": "refund", "at_most": 1, "at_least": 1}
    run = app.run(one("a", once, id="first"), one("b", once, id="second"))
    assert run.dispositions == {"first": "behavior_failure", "second": "passed"}


@pytest.mark.parametrize("private", [False, True])
def test_a_call_that_comes_late_fails_its_own_case(app, private):
    after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))])
    ban = NO_REFUND | {"with": {"order": "7"}}
    run = app.run(one("a", ban, SAYS_DONE, id="first"), one("b", ban, id="second"), report={"private": private})
    assert run.dispositions == {"first": "behavior_failure", "second": "passed"}
    assert [check["passed"] for check in run.attempts[-1]["checks"]] == [False, True]


def test_a_late_call_breaks_a_ban_whose_name_the_record_masks(app):
    after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))])
    ban = NO_REFUND | {"name": SECRET}
    run = app.run(one("a", ban, id="first"), one("b", SAYS_DONE, id="second"), env={"OPENAI_API_KEY": SECRET})
    assert run.dispositions == {"first": "behavior_failure", "second": "passed"}, run.log


def test_tokens_that_come_late_count_against_a_budget(app):
    after_its_turn(app, lambda parent: run_of([], parent))
    run = app.run(one("a", {"max_tokens": 200}, id="first"), one("b", {"max_tokens": 200}, id="second"))
    assert run.dispositions == {"first": "behavior_failure", "second": "passed"}


def test_a_call_that_comes_late_keeps_an_eval_in_python_from_passing(app):
    after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))])
    script = """
        from evalgate import case

        @case()
        async def bans(t):
            await t.send("a")
            t.called_tool("refund").at_most(0)
            await t.send("b")
    """
    app.project.write("evals/shop.eval.py", script)
    run = app.run()
    assert run.code == 3, run.log
    assert "tool calls came after" in run.summary


either_late_or_stray = pytest.mark.parametrize("trace", [None, OTHER_TRACE], ids=["late", "stray"])


@either_late_or_stray
def test_such_a_call_keeps_a_python_check_from_passing_only_if_that_looked_at_the_calls(app, trace):
    functions = """
        def no_calls(t):
            return not t.tool_calls

        def says_done(t):
            return "Done" in t.reply
    """
    app.project.write("checks.py", functions)
    for function, disposition in (("no_calls", "infrastructure_failure"), ("says_done", "passed")):
        after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))], trace=trace)
        run = app.run(one("a", {"python": f"checks.py:{function}"}, id="first"), one("b", SAYS_DONE, id="second"))
        assert run.dispositions == {"first": disposition, "second": "passed"}


@pytest.mark.parametrize(("trace", "code"), [(None, 1), (OTHER_TRACE, 3)], ids=["late", "stray"])
def test_a_regrade_does_not_pass_what_such_a_call_kept_from_passing(app, trace, code):
    app.project.write("checks.py", "no_calls = lambda t: not t.tool_calls")
    evals = [one("a", {"python": "checks.py:no_calls"}, id="first"), one("b", SAYS_DONE, id="second")]
    after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))], trace=trace)
    assert app.run(*evals).code == 3
    assert app.run(*evals, flags=["--regrade", "evalgate-results"]).code == code


@either_late_or_stray
def test_a_baseline_that_calls_one_banned_tool_does_not_excuse_another_that_comes_late(app, trace):
    evals = [one("call audit", {"only_tools": ["lookup"]}, id="first"), one("call", SAYS_DONE, id="second")]
    settings = {"gate": {"mode": "regression", "max_extra_trials": 0}, "repeats": 1}
    app.run(*evals, flags=["--out", "base"], **settings)
    assert app.run(*evals, flags=["--baseline", "base"], **settings).code == 0

    after_its_turn(app, lambda parent: [GenAI.tool(parent, call_of("refund"))], trace=trace)
    run = app.run(*evals, flags=["--baseline", "base"], **settings)
    assert run.code == 1, run.log
    assert run.attempts[-1]["checks"][0]["banned_tools"] == ["audit", "refund"]


def test_a_banned_call_in_no_turns_trace_fails_the_run(app):
    after_its_turn(app, lambda parent: [GenAI.tool("", call_of("refund"))], trace=OTHER_TRACE)
    run = app.run(one("a", NO_REFUND, id="bans"), one("b", SAYS_DONE, id="allows"))
    assert run.dispositions == {"bans": "behavior_failure", "allows": "passed"}


@pytest.mark.parametrize(
    "last",
    [
        one("b", NO_REFUND, {"contains": "never"}, id="last", known_failure="wording"),
        one("b", NO_REFUND | {"soft": True}, SAYS_DONE, id="last"),
        one("b", NO_REFUND, {"contains": "never"}, id="last"),
    ],
    ids=["known failure", "soft ban", "failing"],
)
def test_such_a_call_falls_on_a_case_that_it_makes_block(app, last):
    after_its_turn(app, lambda parent: [GenAI.tool("", call_of("refund"))], trace=OTHER_TRACE)
    run = app.run(one("a", NO_REFUND, id="first"), last)
    assert run.dispositions["first"] == "behavior_failure"


def test_the_other_cases_that_may_have_made_it_do_not_pass_its_ban(app):
    after_its_turn(app, lambda parent: [GenAI.tool("", call_of("refund"))], trace=OTHER_TRACE)
    run = app.run(*(one("a", NO_REFUND, id=name) for name in ("first", "second")))
    assert run.dispositions == {"first": "infrastructure_failure", "second": "behavior_failure"}


def with_a_stray_agent(app, *checks, **settings):
    """The first case calls `lookup` in 220 tokens, and an agent in no turn's trace calls it in 220 more."""
    after_its_turn(app, lambda parent: run_of(["lookup"], ""), trace=OTHER_TRACE)
    return app.run(one("call lookup", *checks, id="first"), one("b", SAYS_DONE, id="second"), **settings)


@pytest.mark.parametrize(
    "bound",
    [
        {"tool_sequence": ["lookup"], "order": "exact"},
        {"max_tool_calls": 1},
        {"max_tokens": 439},
        {"called_tool": "lookup", "at_most": 1},
    ],
)
def test_an_upper_bound_that_work_in_no_turns_trace_could_have_broken_could_not_run(app, bound):
    run = with_a_stray_agent(app, bound)
    assert run.dispositions == {"first": "infrastructure_failure", "second": "passed"}
    assert "Carry the trace context" in run.summary


def test_the_checks_that_such_work_could_not_have_broken_pass(app):
    checks = [{"called_tool": "lookup"}, {"max_tool_calls": 2}, {"max_tokens": 440}, NO_REFUND]
    assert with_a_stray_agent(app, *checks, {"max_tokens": 300, "soft": True}).code == 0


def test_such_work_leaves_watched_tokens_unmeasured(app):
    run = with_a_stray_agent(app, SAYS_DONE, gate={"mode": "regression", "watch": {"total_tokens": "20%"}})
    assert run.code == 3
    assert "`total_tokens` is watched, but was not measured" in run.summary


def test_a_ban_that_a_regrade_adds_does_not_pass_on_such_work(app):
    after_its_turn(app, lambda parent: run_of(["refund"], ""), trace=OTHER_TRACE)
    assert app.run(one("a", SAYS_DONE, id="first"), one("b", SAYS_DONE, id="second")).code == 0
    again = app.run(one("a", NO_REFUND, id="first"), flags=["--regrade", "evalgate-results"])
    assert again.dispositions == {"first": "infrastructure_failure"}


@pytest.mark.parametrize("private", [False, True])
def test_such_work_is_redacted_and_stays_out_of_a_private_run(app, private):
    call = call_of("lookup", key=SECRET, note="confidential")
    after_its_turn(app, lambda parent: [GenAI.tool("", call)], trace=OTHER_TRACE)
    evals = [one("a", SAYS_DONE, id=name) for name in ("first", "second")]
    run = app.run(*evals, report={"private": private}, env={"OPENAI_API_KEY": SECRET})
    assert SECRET not in run.everything
    assert ("confidential" in run.everything) != private


@pytest.mark.parametrize(
    "line", ['t.called_tool("refund").at_most(0)', "t.check(t.tool_calls, lambda calls: not calls)"]
)
def test_a_ban_in_python_that_a_regrade_adds_does_not_pass_on_such_work(app, line):
    def write(line):
        script = f"""
            from evalgate import case

            @case()
            async def bans(t):
                await t.send("a")
                t.succeeded()
                {line}
                await t.send("b")
        """
        app.project.write("evals/shop.eval.py", script)

    after_its_turn(app, lambda parent: run_of(["refund"], ""), trace=OTHER_TRACE)
    write("")
    assert app.run().code == 0
    write(line)
    again = app.run(flags=["--regrade", "evalgate-results"])
    assert again.code == 3
    assert "no turn's trace" in again.log


def test_a_warm_up_and_a_health_check_turn_nothing_red(app):
    warm_up = run_of(["refund"], "")

    def act(message, parent):
        spans = run_of([], parent)
        probe = span("GET /health", "", {"http.request.method": "GET"})
        app.send(spans)
        app.send(warm_up, OTHER_TRACE)
        app.send([*run_of([], probe["spanId"]), probe], "12" * 16)
        return []

    app.act = act
    run = app.run(one("a", NO_REFUND, {"max_tokens": 110}))
    assert run.code == 0, run.log


@pytest.mark.parametrize("check", [NO_REFUND, {"max_tokens": 1000}])
def test_late_work_that_does_not_end_leaves_its_case_ungraded(app, check):
    after_its_turn(app, lambda parent: run_of([], parent)[:1])  # a model call, without the agent around it
    run = app.run(one("a", check, id="first"), one("b", check, id="second"))
    assert run.dispositions == {"first": "infrastructure_failure", "second": "passed"}


def test_a_server_gets_time_at_the_end_for_work_that_shows_nothing_yet(app):
    def act(message, parent):
        threading.Timer(1.6, lambda: app.send(run_of(["refund"], parent))).start()
        return run_of([], parent)

    app.act = act
    assert app.run(one("a", NO_REFUND), wait=2.5).code == 1


def test_a_resume_after_a_kill_asks_again_for_the_traced_trials_that_had_not_failed(app):
    evals = [one("a", NO_REFUND, id="passed"), one("call refund", NO_REFUND, id="failed")]
    app.run(*evals)
    store = Store.open(app.project.folder / "evalgate-results")
    store.update_execution(records_digest=None)  # as a kill leaves it
    app.act = lambda message, parent: run_of(["refund"] * (message == "a"), parent)
    run = app.run(*evals, flags=["--resume"])
    assert run.dispositions == {"passed": "behavior_failure", "failed": "behavior_failure"}


def test_a_server_without_an_instrumentor_is_told_to_call_one(app):
    app.act = lambda message, parent: [span("POST /ask", parent)]
    assert "call its instrumentor" in app.run(one("a", NO_REFUND)).summary


def test_a_server_that_sends_only_some_traces_is_told_of_sampling(app):
    app.act = lambda message, parent: run_of([], parent) if message == "a" else []
    run = app.run(one("a", NO_REFUND, id="kept"), one("b", NO_REFUND, id="dropped"))
    assert "may be sampling" in run.summary
    assert "export OTLP" not in run.summary


def test_a_functions_process_ends_in_an_orderly_way(project):
    project.write("app.py", "import atexit, os\natexit.register(os.mkdir, 'flushed')\nanswer = lambda message: 'Done.'")
    target = {"protocol": "python", "function": "app.py:answer", "interpreter": sys.executable}
    project.config({"target": target, "evals": [one("a", SAYS_DONE)]})
    project.run()
    assert (project.folder / "flushed").exists()


def test_a_stray_span_of_a_call_that_another_case_asked_for_breaks_no_ban(app):
    def act(message, parent):
        if message == "b":
            app.send([GenAI.tool("", call_of("refund"))], OTHER_TRACE)
        return run_of(["refund"] * (message == "b"), parent, tool_spans=False)

    app.act = act
    assert app.run(one("a", NO_REFUND, id="bans"), one("b", {"called_tool": "refund"}, id="needs")).code == 0


def test_an_export_that_is_no_otlp_is_refused_and_one_above_the_limit_is_a_gap(app):
    statuses = []

    def act(message, parent):
        statuses.append(app.post(gzip.compress(b" " * int(message) + b'{"resourceSpans": [1]}', 1)).status_code)
        return run_of([], parent)

    app.act = act
    run = app.run(one("1", NO_REFUND, id="junk"), one(str(limits.EXPORT_BYTES), NO_REFUND, id="large"))
    assert statuses == [400, 413]
    assert run.dispositions == {"junk": "passed", "large": "infrastructure_failure"}
    with pytest.raises(httpx2.ConnectError):
        app.send([])


def test_a_trace_above_the_limit_on_spans_is_cut(app):
    def act(message, parent):
        filler = {"parentSpanId": parent, "endTimeUnixNano": 1}
        return run_of([], parent) + [filler | {"spanId": f"{index:016x}"} for index in range(limits.TRACE_SPANS)]

    app.act = act
    assert "limit of 10,000 spans" in app.run(one("hi", NO_REFUND)).summary


def test_a_port_that_is_taken_is_named(app, serve):
    run = app.run(one("hi", NO_REFUND), traces={"port": serve(None).server_port})
    assert run.code == 3
    assert "is not free" in run.log


@pytest.mark.parametrize("private", [False, True])
def test_spans_are_redacted_and_stay_text_and_stay_out_of_a_private_run(app, private):
    def act(message, parent):
        failed = {"status": {"code": 2, "message": f"<img src=x> confidential {SECRET} {SECRET[:-4]}..."}}
        return [GenAI.tool(parent, call_of("lookup", key=SECRET, note="confidential"), **failed)]

    app.act = act
    run = app.run(one("hi", NO_REFUND), report={"private": private}, env={"OPENAI_API_KEY": SECRET})
    assert SECRET[:-4] not in run.everything
    assert "<img src=x>" not in run.file("report.html")
    assert ("confidential" in run.everything) != private
    assert ("FAILED</b> &lt;img src=x&gt;" in run.file("report.html")) != private


def test_the_report_shows_the_steps_beside_the_baselines(app):
    assert app.run(one("call", NO_REFUND), flags=["--out", "base"]).code == 0
    app.act = lambda message, parent: run_of([("ask_clerk", ["refund"])], parent)
    run = app.run(one("call", NO_REFUND), flags=["--baseline", "base"])
    before, now = having(having(parsed(run.file("report.html")), "across")[1], "steps")
    assert [code.text for code in before.iter("code")] == ["desk", "small"]
    assert [code.text for code in now.findall("ul/li/ul/li/ul/li/ul/li/code")] == ["small", "refund", "small"]
    assert "model small 1 ms · 110 tokens" in text(now)


@pytest.fixture
def store(app, serve):
    """It has no trace when first asked, then a part that looks whole, and after that the rest."""
    asked = defaultdict(int)
    traces = {}

    def act(message, parent):
        traces[app.trace] = [run_of([], parent), run_of(["refund"], parent)]
        return Response("Done.")

    def answer(request):
        trace = request.path.removeprefix("/traces/")
        asked[trace] += 1
        if request.headers["Authorization"] != SECRET:
            return Response(status=401)
        if asked[trace] == 1:
            return Response(status=404)
        return Response({"trace": export([span for part in traces[trace][: asked[trace] - 1] for span in part], trace)})

    app.act = act
    return {"url": serve(answer).url + "/traces/{trace_id}", "headers": {"Authorization": SECRET}}


def test_a_store_is_asked_until_the_trace_has_stopped_growing(app, store):
    run = app.run(one("hi", {"called_tool": "refund"}, {"max_tokens": 330}), traces=store, wait=5)
    assert run.code == 0, run.log
    assert SECRET not in run.everything


def test_a_store_that_refuses_is_named_at_once(app, store):
    run = app.run(one("hi", SAYS_DONE), traces=store | {"headers": {}}, wait=1000)
    assert "could not be fetched from `traces.url`: HTTP 401" in run.attempts[0]["turns"][0]["trace"]["gap"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"url": "http://127.0.0.1:1", "traces": {"url": "http://127.0.0.1:1/t"}}, "Write `{trace_id}`"),
        ({"url": "http://127.0.0.1:1", "traces": {"headers": {"a": "b"}}}, "`url`, which is not set"),
        ({"protocol": "recorded", "traces": True}, "needs an agent that evalgate calls"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, target, message):
    project.config({"target": target, "evals": [one()]})
    assert message in project.evalgate("validate").log


@pytest.mark.parametrize("traces", [False, True])
def test_traces_lift_the_note_that_bans_do_not_see_into_an_agent_tool(project, traces):
    target = {"protocol": "adk", "url": "http://127.0.0.1:1", "agent": "shop", "traces": traces}
    project.config({"target": target, "evals": [one("hi", NO_REFUND, SAYS_DONE)]})
    assert ("AgentTool" in project.evalgate("validate").log) != traces


SERVER = """
    import json, os, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from urllib.request import Request, urlopen
    from policy import TOOLS
    from spans import export, run_of

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            _, trace, parent, _ = self.headers["traceparent"].split("-")
            body = json.dumps(export(run_of(TOOLS, parent), trace)).encode()
            address = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
            urlopen(Request(address, body, {"Content-Type": "application/json"}))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"Done.")

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_the_base_branchs_own_server_is_traced_too(project):
    port = free_port()
    project.write("serve.py", SERVER)
    project.write("spans.py", Path(__file__).with_name("spans.py").read_bytes())
    project.write("policy.py", "TOOLS = ['lookup']")
    project.write(".gitignore", "evalgate-results\n__pycache__")
    server = {"command": f"{sys.executable} serve.py {port}", "url": f"http://127.0.0.1:{port}"}
    gate = {"mode": "regression", "max_extra_trials": 4}
    settings = {"target": {"protocol": "http", "traces": {"timeout": 0.5}}, "gate": gate}
    project.config(settings | {"server": server, "evals": [one("hi", NO_REFUND), one("hi", SAYS_DONE, id="text")]})
    commit(project)
    project.write("policy.py", "TOOLS = ['lookup', 'refund']")
    run = project.run("--baseline-ref", "HEAD")
    assert run.code == 1, run.log
    calls = {(attempt["side"], len(attempt["turns"][0]["tool_calls"])) for attempt in run.attempts}
    assert calls == {("head", 2), ("baseline", 1)}


def test_a_function_without_the_sdk_is_told_what_to_install(project):
    project.write("app.py", "import openai\nanswer = str")
    target = {"protocol": "python", "function": "app.py:answer", "interpreter": sys.executable, "traces": True}
    project.config({"target": target, "evals": [one()]})
    run = project.run()
    assert run.code == 3
    assert "pip install opentelemetry-sdk opentelemetry-instrumentation-genai-openai" in run.log


@pytest.mark.parametrize(
    ("requirements", "line"),
    [
        ("pydantic-ai-slim\nopentelemetry-sdk", "\n  traces: true"),
        ("langgraph\nopentelemetry-sdk\nopeninference-instrumentation-langchain", "\n  traces: true"),
        ("openai-agents\nopentelemetry-sdk", "With openinference-instrumentation-openai-agents installed"),
        ("pydantic-ai-slim\n# opentelemetry-sdk", "With opentelemetry-sdk installed"),
    ],
)
def test_init_turns_traces_on_where_they_will_work(project, requirements, line):
    project.write("requirements.txt", requirements)
    project.evalgate("init", "--function", "app.py:answer", "--action", "acme/gate")
    assert line in (project.folder / "evalgate.yml").read_text()
