"""Each call that the action makes to GitHub fails in turn, for each of its commands."""

import itertools
import threading

import pytest

from tests.action.suites import REGRESSION, SUITE, wrong_sum
from tests.fakes.github import FORK, HEAD, GitHub, refusal
from tests.fakes.runner import Runner

SERVER_ERROR = refusal(502, "Bad Gateway", Retry_After=0)
RATE_LIMIT = refusal(403, "You have exceeded a secondary rate limit", Retry_After=0)


@pytest.fixture
def runner(closing, project, agent):
    project.config(SUITE)
    agent.reply = wrong_sum
    return Runner(closing(GitHub()), project.folder)


# Each prepares its story, and returns the step to repeat.


def manual_rerun(runner, agent, project):
    runner.github.deploy(HEAD, agent.url)
    runner.checkout(HEAD)
    return lambda: runner.run({"pr-number": 7}, runner.dispatch())


def recording(runner, agent, project):
    project.config(REGRESSION + "repeats: 1")
    return lambda: runner.run({"url": agent.url}, runner.push())


def against_a_stored_baseline(runner, agent, project):
    recording(runner, agent, project)()
    return lambda: runner.run({"url": agent.url})


def merge(runner, agent, project):
    runner.run({"url": agent.url, "shard": "1/1"}, run_id=900)
    attempts = itertools.count(2)
    return lambda: runner.run({"command": "merge"}, run_id=900, attempt=next(attempts))


def publication(runner, agent, project):
    runner.github.open_pull(7, HEAD, repository=FORK)
    first = runner.github.runs[runner.run({"url": agent.url}).run_id]
    return lambda: runner.run({"command": "publish"}, runner.event("workflow_run", {"workflow_run": first}))


def failing(number, response, *, after_effect, for_good):
    """Fails the call of this number; `for_good`, every later one of its kind too."""
    calls, broken = itertools.count(), set()

    def trouble(request, answer):
        if next(calls) != number and (request.method, request.path) not in broken:
            return answer()
        if for_good:
            broken.add((request.method, request.path))
        if after_effect:
            answer()
        return response

    return trouble


def each_call_in_turn(github, step, response, *, after_effect=True, for_good=False):
    """Yields the call that failed, the run, and the same run on a good day."""

    def afresh():
        for kept in (github.comments, github.statuses, github.requests):
            kept.clear()
        before = len(github.artifacts)
        result = step()
        result.posted = (len(github.comments), github.statuses[-1:] and github.statuses[-1]["state"])
        result.uploads = len(github.artifacts) - before
        return result

    good = afresh()
    calls = list(github.requests)
    assert len(calls) >= 12
    for number, call in enumerate(calls):
        github.trouble = failing(number, response, after_effect=after_effect, for_good=for_good)
        yield call.path, afresh(), good


@pytest.mark.parametrize(
    ("story", "response"),
    [
        (manual_rerun, RATE_LIMIT),
        *((each, SERVER_ERROR) for each in (manual_rerun, recording, against_a_stored_baseline, merge, publication)),
    ],
)
def test_one_failure_of_any_call_changes_nothing(runner, agent, project, story, response):
    step = story(runner, agent, project)
    for path, bad, good in each_call_in_turn(runner.github, step, response, after_effect=response is SERVER_ERROR):
        if response is RATE_LIMIT and path.startswith("/blobs/"):  # that is Azure's storage, which has no such reply
            continue
        assert (bad.code, bad.posted, bad.uploads) == (good.code, good.posted, good.uploads), path
        assert (bool(bad.outputs["report-url"]), bad.said("warning")) == (True, []), path


def test_a_call_that_takes_effect_but_never_says_so_leaves_one_comment_and_nothing_pending(runner, agent, project):
    step = manual_rerun(runner, agent, project)
    for path, bad, good in each_call_in_turn(runner.github, step, SERVER_ERROR, for_good=True):
        # Only a run that never learns its commit or its preview has nothing to decide on.
        blind = not bad.attempts and any(each in path for each in ("/pulls/", "/deployments", "/commits/"))
        assert bad.code == (3 if blind else good.code), path
        assert bad.posted[0] <= 1
        assert bad.posted[1] != "pending"


def test_a_comment_whose_reply_times_out_is_not_posted_twice(runner, agent):
    over = threading.Event()

    def trouble(request, answer):
        response = answer()
        if request.method == "POST" and request.path.endswith("/comments"):
            over.wait(120)
        return response

    runner.github.trouble = trouble
    result = runner.run({"url": agent.url})
    over.set()
    assert (result.code, len(runner.github.comments), result.said("warning")) == (1, 1, [])
