"""One comment and one status, whoever else writes."""

import pytest

from tests.action.suites import wrong_sum
from tests.fakes.github import BOT, HEAD, refusal, sha

PERSON = {"login": "someone", "type": "User"}


@pytest.mark.parametrize("user", [BOT, {"login": "robot", "type": "User"}, {"login": "our-app[bot]", "type": "Bot"}])
def test_ours_is_found_behind_130_comments_that_quote_and_copy_it(runner, github, agent, user):
    github.user = user
    runner.run({"url": agent.url})
    ours = github.comments.pop()
    others = [(f"> {ours['body']}", user), (ours["body"], PERSON), (ours["body"], {"login": "x[bot]", "type": "Bot"})]
    for body, author in others + [("Looks good", PERSON)] * 127:
        github.add_comment(body, author)
    before = [each["body"] for each in github.comments]
    github.comments.append(ours)

    agent.reply = wrong_sum
    runner.run({"url": agent.url})
    assert [each["body"] for each in github.comments[:-1]] == before
    assert "evalgate failed" in ours["body"]


def test_a_comment_that_is_deleted_meanwhile_is_written_anew(runner, github, agent):
    runner.run({"url": agent.url})

    def delete_first(request, answer):
        if request.method == "PATCH":
            github.comments.clear()
        return answer()

    github.trouble = delete_first
    assert runner.run({"url": agent.url}).outputs["report-url"] in github.comment


def test_twins_from_a_race_become_one(runner, github, agent):
    runner.run({"url": agent.url})
    github.add_comment(github.comment, BOT)
    assert runner.run({"url": agent.url}).outputs["report-url"] in github.comment


@pytest.mark.parametrize(("older", "newer"), [((100, 1), (200, 1)), ((100, 1), (100, 2))])
def test_an_older_run_overwrites_nothing(runner, github, agent, older, newer):
    agent.reply = wrong_sum
    runner.run({"url": agent.url}, run_id=newer[0], attempt=newer[1])
    agent.reply = str
    assert runner.run({"url": agent.url}, run_id=older[0], attempt=older[1]).code == 0
    assert github.states() == ["pending", "failure"]
    assert "evalgate failed" in github.comment


def test_a_slow_run_yields_to_one_that_began_meanwhile(runner, github, agent):
    def newer_run_ends(message):
        github.add_status(HEAD, "evalgate", "failure", f"{github.url}/acme/shop/actions/runs/200/artifacts/1")
        return message

    agent.reply = newer_run_ends
    runner.run({"url": agent.url}, run_id=100)
    assert github.states()[-1] == "failure"


def test_rerunning_the_jobs_of_an_old_run_makes_it_the_newest(runner, github, agent):
    runner.run({"url": agent.url}, run_id=200)
    agent.reply = wrong_sum
    runner.run({"url": agent.url}, run_id=100, attempt=2)
    assert github.states()[-1] == "failure"
    assert "evalgate failed" in github.comment


def test_a_replaced_commit_gets_its_status_but_not_the_comment(runner, github, agent):
    stale = runner.pull_request()
    github.open_pull(7, sha("newer"))
    runner.run({"url": agent.url})
    agent.reply = wrong_sum
    runner.run({"url": agent.url}, stale)
    assert (github.states(HEAD)[-1], github.states(sha("newer"))[-1]) == ("failure", "success")
    assert "evalgate passed" in github.comment


@pytest.mark.slow
def test_comments_that_cannot_be_listed_are_not_added_to(runner, github, agent):
    runner.run({"url": agent.url})
    down = refusal(502, "Bad Gateway", Retry_After=0)
    github.trouble = lambda request, answer: down if request.method == "GET" else answer()
    result = runner.run({"url": agent.url})
    assert (result.code, len(github.comments), github.states()[-1]) == (0, 1, "success")
    assert "could not write the comment" in result.said("warning")[0]
