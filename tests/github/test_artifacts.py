import io
import json
import logging
import re
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from evalgate.base.signals import at_most
from evalgate.github.blobs import Blobs
from evalgate.github.failures import GitHubError
from tests.action.suites import SUITE
from tests.fakes.github_artifacts import SERVICE
from tests.fakes.server import Reset, Response

REGRESSION = SUITE + "gate: {mode: regression}"


def days_left(artifact):
    return artifact.expires_at and round(
        (datetime.fromisoformat(artifact.expires_at) - datetime.now(UTC)) / timedelta(1)
    )


@pytest.mark.parametrize(("given", "kept"), [("", None), (0, None), (3, 3), (400, 90)])
def test_retention_shortens_the_life_of_all_but_a_baseline(runner, github, project, agent, given, kept):
    project.config(REGRESSION)
    assert runner.run({"url": agent.url, "retention-days": given}, runner.push()).code == 0
    assert {each.name: days_left(each) for each in github.artifacts} == {
        "evalgate-report-1.html": kept,
        "evalgate-baseline": None,
        "evalgate-results-1": kept,
    }


def test_a_retention_that_is_no_number_is_refused(runner, agent):
    assert "a whole number of days" in runner.run({"url": agent.url, "retention-days": "a week"}).log


def test_the_services_replies_may_be_in_camel_case(runner, github, agent):
    def in_camel_case(request, answer):
        reply = answer()
        if not request.path.startswith(SERVICE):
            return reply
        text = re.sub(r'"\w+":', lambda key: re.sub("_(.)", lambda cut: cut[1].upper(), key[0]), json.dumps(reply.body))
        return Response(json.loads(text), reply.status)

    github.trouble = in_camel_case
    runner.run({"url": agent.url, "shard": "1/1"}, run_id=1)
    merged = runner.run({"command": "merge", "out": "merged"}, run_id=1)
    assert (merged.code, merged.said("warning")) == (0, [])


def test_the_newest_baseline_of_a_commit_is_taken_by_its_time_and_a_time_may_be_null(runner, github, project, agent):
    project.config(REGRESSION)
    first, *_ = [runner.run({"url": agent.url}, runner.push()).manifest for _ in range(3)]
    baselines = [each for each in github.artifacts if each.name == "evalgate-baseline"]
    for artifact, created_at in zip(baselines, ("2026-02-01T00:00:00Z", "2026-01-01T00:00:00Z", None), strict=True):
        artifact.created_at = created_at
    assert runner.run({"url": agent.url}).manifest["baseline"]["started_at"] == first["started_at"]


def upload_to(server):
    return Blobs().upload(f"{server.url}/account/results/blob?expires=1&sig=secret%2F", io.BytesIO(b"abc"), "text/html")


def test_a_block_that_fails_is_sent_again_with_the_whole_signature(serve):
    def answer(request):
        if len(store.requests) == 1:
            raise Reset
        if len(store.requests) == 2:
            return Response(status=503)
        return Response(status=201)

    store = serve(answer)
    size, _ = upload_to(store)

    *blocks, block_list = store.requests
    assert size == 3
    assert [request.body for request in blocks] == [b"abc"] * 3
    assert block_list.headers["x-ms-blob-content-type"] == "text/html"
    for request in store.requests:
        assert request.query.items() >= {"expires": "1", "sig": "secret/"}.items()


@pytest.mark.parametrize(
    "reply",
    [
        Response("<Error><Code>Denied</Code><Message>sig=secret</Message></Error>", 403, {"Content-Type": "text/xml"}),
        Response("<Error><Code>Denied</Code></Error>", 403, {"Content-Type": "text/xml"}),
        Response("<html>sig=secret", 400, {"Content-Type": "text/html"}),
        Response(status=307, headers={"Location": "/elsewhere?sig=secret"}),
    ],
)
def test_a_refused_upload_shows_its_signature_nowhere(serve, caplog, reply):
    caplog.set_level(logging.DEBUG)
    store = serve(lambda request: reply)

    with pytest.raises(GitHubError, match="PUT blob") as refused:
        upload_to(store)

    assert len(store.requests) == 1
    assert "secret" not in str(refused.value)
    assert "secret" not in caplog.text


def test_an_upload_that_hangs_can_be_abandoned(serve):
    over = threading.Event()
    upload_to(serve(lambda request: Response(status=201)))  # so that the time limit is not spent on imports
    store = serve(lambda request: Response(status=201) if over.wait(60) else Response(status=500))
    started = time.monotonic()

    with at_most(1):
        upload_to(store)

    elapsed_s = time.monotonic() - started
    over.set()
    assert len(store.requests) == 1
    assert elapsed_s < 10


@pytest.mark.slow
def test_azures_client_is_not_imported_before_an_upload():
    code = "import sys, evalgate.action.main; print([name for name in sys.modules if name.startswith('azure')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
