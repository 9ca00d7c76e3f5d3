"""`http` endpoints that take more than one request, or end a stream by closing it."""

import pytest

from tests.fakes.server import Reset, Response, sse
from tests.suites import one

HTTP = {"protocol": "http", "reply": "text"}
POLLED = HTTP | {"poll": {"every": 0.01}}


def receipt(body=None, **headers):
    return Response(body or {}, 202, headers)


@pytest.fixture
def job(project, serve):
    """A server that answers the message with `first`, and each poll with the next of `later`, or with the last."""

    def run(target, first, *later, **settings):
        left = list(later)
        answer = lambda request: first if request.method == "POST" else left.pop(0) if left[1:] else left[0]  # noqa: E731
        server = serve(answer)
        target = target | {"url": server.url, "ready_timeout": 0}
        evals = [one("hi", {"contains": "forbidden", "not": True})]
        project.config({"target": target, "retries": 0, "evals": evals} | settings)
        return project.run(), server

    return run


def test_each_conversation_has_an_id_of_its_own_from_its_first_turn(talk):
    target = HTTP | {"body": {"id": "{{ conversation_id }}"}}
    ids = [body["id"] for body in talk(target, *[{"text": "A"}] * 4, send=("a", "b"), repeats=2).bodies]
    assert sorted(map(ids.count, ids)) == [2] * 4


def test_a_request_opens_the_session(talk):
    target = HTTP | {"open": {"path": "/chats", "body": {"user": "u"}}, "session": "id", "path": "/chats/{{ session }}"}
    result = talk(target, {"id": "a/b"}, {"text": "A", "id": "m1"}, {"text": "B"}, send=("a", "b"))
    assert [request.path for request in result.posts] == ["/chats", "/chats/a%2Fb", "/chats/a%2Fb"]
    assert result.bodies[0] == {"user": "u"}
    assert result.replies == ["A", "B"]


def test_an_opening_without_the_session_sends_no_message(talk):
    result = talk(HTTP | {"open": {"path": "/chats"}, "session": "id"}, {"key": "k"})
    assert "matches nothing in the answer to `open`" in result.fault["message"]
    assert len(result.posts) == 1


def test_a_stream_may_end_by_closing_but_not_by_breaking(talk):
    def broken():
        yield {"text": "A"}
        raise Reset

    target, events = HTTP | {"ends_by_closing": True}, [{"text": "A"}, {"text": "B"}]
    assert talk(target, sse(events)).replies == ["AB"]
    assert talk(target, sse(broken())).fault["retryable"]
    assert talk(target, sse([])).fault["category"] == "bad_reply"
    assert "`ends_by_closing`" in talk(HTTP, sse(events)).fault["message"]


def test_a_receipt_is_polled_at_its_location_with_the_targets_headers(job):
    unready = [receipt(), Response({"status": "Running", "text": "forbidden dra"})]
    run, server = job(
        POLLED | {"api_key": "a-long-key"},
        receipt(Location="/jobs/7"),
        *unready,
        Response({"status": "DONE", "text": "A"}),
    )
    assert run.code == 0
    assert run.attempts[0]["turns"][0]["reply"] == "A"
    polls = [(request.path, request.headers["Authorization"]) for request in server.requests[1:]]
    assert polls == [("/jobs/7", "Bearer a-long-key")] * 3


def test_the_poll_can_be_made_of_the_receipt(job):
    target = HTTP | {"poll": {"path": "/jobs/{{ job.id }}", "status": "state", "every": 0.01}}
    run, server = job(target, Response({"id": 7, "state": "queued"}), Response({"state": "succeeded", "text": "A"}))
    assert run.code == 0
    assert server.requests[-1].path == "/jobs/7"


@pytest.mark.parametrize(
    ("answer", "category"),
    [
        (Response({"status": "failed", "text": "Sorry"}), "error_event"),
        (Response({"status": "working", "text": "A dra"}), "timeout"),
        (Response({"job": {"state": "failed"}, "text": "Sorry"}), "error_event"),
        (Response({"status": None, "text": "A dra"}), "timeout"),
        (Response({"progress": 1, "text": ""}), "timeout"),
        (Response({"text": "No such job"}, 404), "http_status"),
    ],
)
def test_a_job_that_does_not_finish_passes_no_ban(job, answer, category):
    run, _ = job(POLLED, receipt(Location="/jobs/7"), answer, timeout=0.5 if category == "timeout" else 60)
    assert run.code == 3
    assert run.attempts[0]["fault"]["category"] == category


def test_a_status_path_that_matches_nothing_is_named(job):
    run, _ = job(
        HTTP | {"poll": {"status": "staus", "every": 0.01}}, receipt(Location="/1"), Response({"text": "A dra"})
    )
    assert run.code == 3
    assert "`poll.status: staus` matches nothing" in run.log


def test_no_poll_goes_to_another_origin(job, agent):
    run, _ = job(POLLED, receipt(Location=agent.url))
    assert run.code == 3
    assert "`poll.path`" in run.log
    assert agent.requests == []


def test_a_receipt_without_poll_names_the_key(job):
    assert "set `poll`" in job(HTTP, receipt())[0].log
