"""Timeouts, retries, rate limits, dead previews and login walls."""

import itertools
import socket
import ssl
import threading
import time

import pytest
import trustme

from tests.fakes.agent import Agent, completion, delta
from tests.fakes.server import Reset, Response, sse
from tests.suites import numbered, one, suite

pytestmark = pytest.mark.slow

HTML = {"Content-Type": "text/html"}


def in_turn(*answers):
    """Gives the answers in order, and then the last one for ever."""
    remaining = itertools.chain(answers, itertools.repeat(answers[-1]))

    def reply(_):
        if (answer := next(remaining)) is Reset:
            raise Reset
        return answer

    return reply


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_retry_is_a_new_record_and_not_a_trial(project, agent):
    agent.reply = in_turn(Response("busy", 503), Reset, "4")
    project.config(suite(agent))
    run = project.run()
    assert (run.code, run.results["cases"][0]["trials"]) == (0, 1)
    assert [(each["try"], each["fault"] and each["fault"]["category"]) for each in run.attempts] == [
        (1, "http_status"),
        (2, "connection"),
        (3, None),
    ]


@pytest.mark.parametrize("status", [400, 401, 403, 404, 422])
def test_what_cannot_pass_is_not_retried(project, agent, status):
    agent.reply = in_turn(Response({"error": "the cause"}, status))
    project.config(suite(agent))
    run = project.run()
    assert (run.code, len(agent.posts)) == (3, 1)
    assert "the cause" in run.summary


def test_a_retry_starts_a_fresh_conversation(project, agent):
    with_cookie = completion("a")
    with_cookie.headers["Set-Cookie"] = "thread=1"
    agent.reply = in_turn(with_cookie, Response("", 500), "a", "4")
    project.config(suite(agent, {"id": "a", "turns": [{"send": "x"}, {"send": "y"}], "assert": [{"equals": "4"}]}))
    assert project.run().code == 0
    sent = [(len(request.json["messages"]), request.headers["Cookie"]) for request in agent.posts]
    assert sent == [(1, None), (3, "thread=1"), (1, None), (3, None)]


def test_a_later_outage_earns_a_wrong_answer_no_retry(project, agent):
    agent.reply = in_turn("wrong", Response("", 500), "4")
    project.config(suite(agent, {"id": "a", "turns": [{"send": "x", "assert": [{"equals": "4"}]}, {"send": "y"}]}))
    assert (project.run().code, len(agent.posts)) == (1, 2)


@pytest.mark.parametrize("ending", [[{"error": {"message": "overloaded"}}], []])
def test_a_broken_stream_never_passes(project, agent, ending):
    agent.reply = lambda _: sse([delta("Sure"), *ending])
    project.config(suite(agent, one("x", {"contains": "secret", "not": True}), retries=0))
    assert project.run().dispositions == {"one": "infrastructure_failure"}


def test_a_line_separator_in_a_stream_is_part_of_the_reply(project, agent):
    agent.reply = lambda _: sse([delta("a\u2028b", finish_reason="stop"), "[DONE]"])
    project.config(suite(agent, one("x", {"equals": "a\u2028b"})))
    assert project.run().code == 0


def keep_alives(hung_up):
    try:
        for _ in range(3000):
            yield b": still here\n\n"
            time.sleep(0.02)
    finally:
        hung_up.set()


@pytest.mark.parametrize(("flag", "cause"), [("--timeout", "timeout of 2 s"), ("--deadline", "deadline of 2 s")])
def test_endless_keep_alives_end_with_a_report_and_a_closed_connection(project, agent, flag, cause):
    hung_up = threading.Event()
    agent.reply = lambda _: sse(keep_alives(hung_up))
    project.config(suite(agent, retries=0, target={"ready_timeout": 0}))
    run = project.run(flag, 2)
    assert (run.code, len(agent.posts)) == (3, 1)
    assert cause in run.summary
    assert hung_up.wait(20)


def test_a_rate_limit_is_obeyed_and_uses_up_no_retry(project, agent):
    arrivals = []
    answer = in_turn(Response("slow down", 429, {"Retry-After": "1"}), "4")
    agent.reply = lambda text: arrivals.append(time.monotonic()) or answer(text)
    project.config(suite(agent, retries=0))
    run = project.run()
    assert (run.code, len(run.attempts)) == (0, 1)
    assert arrivals[1] - arrivals[0] >= 1


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (Response("", 429, {"Retry-After": "86400"}), "86,400 s, past the run's deadline"),
        (Response("", 429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "past the run's deadline"),
        (Response("", 503, {"Retry-After": "86400"}), "HTTP 503"),
        (Response({"error": {"code": "insufficient_quota"}}, 429), "quota is used up"),
    ],
)
def test_a_wait_that_cannot_help_is_not_sat_out(project, agent, refusal, cause):
    agent.reply = in_turn(refusal)
    project.config(suite(agent))
    run = project.run()
    assert (run.code, len(agent.posts)) == (3, 1)
    assert cause in run.summary


def test_concurrency_falls_to_what_the_agent_takes(project, agent):
    places = threading.Semaphore(3)

    def reply(text):
        if not places.acquire(blocking=False):
            return Response("", 429, {"Retry-After": "0"})
        time.sleep(0.02)
        places.release()
        return text

    agent.reply = reply
    project.config(suite(agent, numbered(project, 60), retries=0, concurrency=30))
    assert project.run().results["counts"]["passed"] == 60
    assert len(agent.posts) < 120


def test_rows_run_concurrently(project, agent):
    together = threading.Barrier(4, timeout=30)
    agent.reply = lambda text: (together.wait(), text)[1]
    project.config(suite(agent, numbered(project, 8), retries=0))
    assert project.run("--concurrency", 4).code == 0


def test_a_preview_that_is_still_starting_is_waited_for(project, serve):
    probe = in_turn(Response("", 502), Response("DEPLOYMENT_NOT_FOUND", 404), Response("no route", 404))
    preview = serve(lambda request: probe(request) if request.method == "GET" else completion("4"))
    project.config(suite(preview))
    assert project.run().code == 0
    assert [(request.method, bool(request.body)) for request in preview.requests] == [("GET", False)] * 3 + [
        ("POST", True)
    ]


@pytest.mark.parametrize("while_down", [Reset, Response("", 502)])
def test_a_restart_that_outlasts_the_retries_costs_no_case(project, serve, while_down):
    up_at = []

    def answer(request):
        if len(preview.posts) >= 10 and not up_at:
            up_at.append(time.monotonic() + 2)
        if up_at and time.monotonic() < up_at[0]:
            return in_turn(while_down)(request)
        return completion(request.json["messages"][-1]["content"] if request.body else "")

    preview = serve(answer)
    project.config(suite(preview, numbered(project, 40), timeout=1))
    run = project.run()
    assert run.code == 0, run.log
    assert any(attempt["fault"] for attempt in run.attempts)


def test_a_preview_that_stays_down_is_waited_for_only_once(project, serve):
    probe = in_turn(Response(""), Response("", 502))
    preview = serve(lambda request: probe(request) if request.method == "GET" else Response("", 502))
    project.config(suite(preview, numbered(project, 50), retries=0, concurrency=1, target={"ready_timeout": 0.2}))
    assert project.run().code == 3
    methods = [method for method, _ in itertools.groupby(request.method for request in preview.requests)]
    assert methods == ["GET", "POST", "GET", "POST"]


def test_a_dead_preview_is_one_message(project, agent):
    project.config(suite(agent, numbered(project, 50), target={"ready_timeout": 0.2}))
    run = project.run("--url", f"http://127.0.0.1:{free_port()}")
    assert (run.code, run.attempts, run.log.count("refused")) == (3, [], 1)
    assert run.results["counts"]["infrastructure_failure"] == 50


@pytest.mark.parametrize("walled", [("GET", "POST"), ("POST",)])
@pytest.mark.parametrize("wall", ["page", "own login", "other origin"])
def test_a_login_wall_stops_the_run_and_no_header_leaves_the_origin(project, serve, wall, walled):
    elsewhere = serve(lambda _: Response("<html>Sign in</html>", 200, HTML))
    answers = {
        "page": Response("<html>Vercel Authentication</html>", 401, HTML),
        "own login": Response("", 307, {"Location": "/login?next=/"}),
        "other origin": Response("", 307, {"Location": f"{elsewhere.url}/sso-api"}),
    }
    preview = serve(lambda request: answers[wall] if request.method in walled else Response("", 405))
    project.config(suite(preview, numbered(project, 50), target={"headers": {"X-Bypass": "secret-value"}}))
    run = project.run()
    assert (run.code, elsewhere.requests) == (3, [])
    assert len(preview.posts) <= 8
    assert ("Vercel's Deployment Protection" if wall == "page" else "a login wall") in run.results["reasons"][0]


def test_a_redirect_to_any_web_page_stops_the_run(project, serve):
    page, away = Response("<html>Who are you?</html>", 200, HTML), Response("", 307, {"Location": "/gate"})
    preview = serve(lambda request: page if request.path == "/gate" else away)
    project.config(suite(preview, numbered(project, 50), concurrency=1))
    run = project.run()
    assert (run.code, len(run.attempts)) == (3, 1)
    assert "login wall" in run.results["reasons"][0]


def test_a_redirect_within_the_origin_is_followed(project, serve):
    app = serve(
        lambda request: completion("4") if request.path == "/chat/" else Response("", 307, {"Location": "/chat/"})
    )
    project.config(suite(app, target={"path": "/chat"}))
    assert project.run().code == 0


def test_an_untrusted_certificate_is_named_at_once(project, closing):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    project.config(suite(closing(Agent(tls=context))))
    assert "certificate is not trusted" in project.run().log
    trusted = project.write("ca.pem", authority.cert_pem.bytes())
    assert project.run(env={"SSL_CERT_FILE": str(trusted)}).code == 0


def test_an_outage_in_mid_run_stops_it_early(project, agent):
    agent.reply = lambda text: text if int(text) < 10 else Response("", 503)
    project.config(suite(agent, numbered(project, 500), retries=0))
    run = project.run()
    assert (run.code, run.results["counts"]["passed"]) == (3, 10)
    assert len(agent.posts) < 100
    assert "in a row" in run.results["reasons"][0]


def test_a_baseline_that_goes_down_is_called_no_more_and_the_run_goes_on(project, agent, closing):
    baseline = closing(Agent(lambda _: Response("", 503)))
    agent.reply = lambda text: "wrong" if text == "199" else text
    project.config(suite(agent, numbered(project, 200), retries=0, gate={"mode": "regression"}))
    run = project.run("--baseline-url", baseline.url)
    assert (run.code, len(run.results["notes"])) == (1, 1)
    assert len(baseline.posts) < 50


def test_cases_that_always_fail_do_not_keep_a_resumed_run_from_the_rest(project, agent):
    agent.reply = lambda text: Response("", 500) if int(text) < 25 else text
    project.config(suite(agent, numbered(project, 60), retries=0, concurrency=1))
    assert project.run().results["counts"]["passed"] == 0
    assert project.run("--resume").results["counts"]["passed"] == 35


@pytest.mark.parametrize("cap", [("--max-calls", 5), ("--max-cost", 5)])
def test_a_cap_stops_the_bill_and_resume_runs_the_rest(project, agent, cap):
    price = {"input_per_mtok": 100_000, "output_per_mtok": 0}
    project.config(suite(agent, numbered(project, 9), target={"price": price}, concurrency=1))
    run = project.run(*cap)
    assert (run.code, len(agent.posts), run.results["counts"]["passed"]) == (3, 5, 5)
    assert (project.run("--resume", *cap).code, len(agent.posts)) == (0, 9)
