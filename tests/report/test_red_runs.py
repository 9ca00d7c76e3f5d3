"""What the comment, the terminal and the annotations tell a reviewer. tests/interop reads the same runs' reports."""

import io
import shlex
import sys

import pytest

from evalgate.action.log import ActionConsole, annotate_evals
from evalgate.base.redaction import Redactor
from evalgate.report.comment import render_comment
from tests.report import red_runs
from tests.report.github_markdown import Rendered
from tests.report.pull_requests import RUN_URL, SNAPSHOTS, as_on_a_pull_request


def comment_on(run):
    return render_comment(as_on_a_pull_request(run.out))


def annotations_of(run):
    log = io.StringIO()
    annotate_evals(as_on_a_pull_request(run.out), ActionConsole(log, Redactor(), on_runner=False))
    return log.getvalue().splitlines()


def test_a_green_comment_is_the_verdict_what_it_rules_out_and_the_link():
    comment = (SNAPSHOTS / "green.md").read_text("utf-8")
    verdict, rest = filter(None, comment.partition("<details>")[0].splitlines())
    assert "12 of 12 cases passed" in verdict
    assert "rule out a fall in the pass rate" in rest
    assert "Open the full report" in rest
    assert comment.count("<details>") == 1


@pytest.mark.slow
@pytest.mark.parametrize("suite", [red_runs.pytest_suite, red_runs.junit_suite])
def test_a_failed_test_is_shown_and_annotated_at_its_line(project, suite):
    run = suite(project)
    for output in (Rendered(run.summary).text, run.log):
        assert "at tests/test_shop.py:11" in output
        assert "assert polite" in output
        assert "at tests/test_shop.py:18" in output
        assert "the agent said" not in output
    failed, crashed = annotations_of(run)
    assert "file=tests/test_shop.py,line=11::" in failed
    assert "file=tests/test_shop.py,line=18::" in crashed


@pytest.mark.slow
def test_a_tests_path_starts_where_evalgate_ran(project):
    project.write("app/tests/test_shop.py", red_runs.SHOP_TESTS)
    project.write("app/evalgate.yml", {"evals": [{"id": "shop", "pytest": "tests"}], "retries": 0})
    run = project.run("--config", "app/evalgate.yml", env=red_runs.PYTEST_ENV)
    assert "file=app/tests/test_shop.py,line=11::" in annotations_of(run)[0]


@pytest.mark.slow
def test_a_private_run_keeps_only_the_line_of_a_failed_test(project):
    run = red_runs.pytest_suite(project, report={"private": True})
    assert "tests/test_shop.py:11" in run.summary
    for text in ("Go away", "assert polite", "Ada", "Traceback"):
        assert text not in run.everything


@pytest.mark.slow
def test_a_secret_that_a_test_prints_or_raises_is_masked(project):
    secret = "sk-4f9a1c77e2b04d5f8a6c"
    test = """
        import os
        def test_key():
            print("sending", os.environ["SHOP_API_KEY"])
            raise OSError(os.environ["SHOP_API_KEY"])
    """
    project.write("test_key.py", test)
    project.config({"evals": [{"id": "shop", "pytest": "test_key.py"}], "retries": 0})
    run = project.run(env=red_runs.PYTEST_ENV | {"SHOP_API_KEY": secret})
    assert run.attempts[0]["test"]["printed"].startswith("sending ")
    assert secret not in run.everything


@pytest.mark.slow
def test_watched_tokens_are_in_the_comparison_and_name_their_target(project):
    comment = Rendered(red_runs.watched_tokens(project).summary).text
    assert "total_tokens on small moved most in faq/7 (100 to 1,000)" in comment
    assert "In all, 8 cases got worse" in comment
    assert "Tokens per trial" in comment
    assert "These figures are of all the targets together" in comment


def test_a_flaky_failure_stands_beside_a_pass_of_the_baseline(project):
    run = red_runs.flaky_on_both_sides(project)
    assert "`Yes, on main.` | `No.`" in run.summary
    assert "got on the baseline Yes, on main." in run.log


def test_a_check_that_always_failed_on_the_baseline_is_no_contrast(project):
    wrong = red_runs.in_turn("No.")
    run = red_runs.compared(project, wrong, wrong, evals=red_runs.questions(project, 1), gate={"mode": "all"})
    assert "| failed too | `No.`" in run.summary


def test_each_count_and_answer_names_its_target(project):
    run = red_runs.two_targets(project)
    for output in (run.summary, run.log):
        assert "1 of 2 cases failed on `small`" in output
        assert "sum on small" in output
        assert "2 cases on 2 targets count as 4" in output
    assert 'sum on small: expected to equal "25", got 26' in annotations_of(run)[0]


def test_a_private_run_names_every_failed_check(project, agent):
    run = red_runs.private(project, agent)
    for output in (Rendered(run.summary).text, run.log, annotations_of(run)[0]):
        for check in ("contains (line 7)", "contains (line 8)", "matches (line 9)", "equals (line 10)"):
            assert check in output


def test_the_command_of_a_private_run_shows_the_conversation(project, agent):
    run = red_runs.private(project, agent)
    assert "measles" not in run.everything
    command = next(line for line in run.summary.splitlines() if line.startswith("evalgate run"))
    local = project.evalgate(*shlex.split(command)[1:])
    assert "The diagnosis is measles." in local.log
    assert "What is wrong with me?" in local.file("report.html")


@pytest.mark.slow
def test_an_interval_that_includes_zero_says_why_the_fall_is_confirmed(project):
    run = red_runs.confirmed_fall(project)
    assert run.code == 1
    for output in (run.summary, run.log):
        assert "pts to 0.0 pts" in output
        assert "extra trials, so the verdict can be surer than its intervals" in output


def test_the_comment_names_a_wrong_argument_and_links_to_its_values(project):
    comment = comment_on(red_runs.wrong_seat(project))
    assert "with the expected `seat`" in comment
    assert f"with another `seat`: [both values are in the report]({RUN_URL}/artifacts/1#case=seat)" in comment
    assert "1A" not in comment


@pytest.mark.parametrize(("env", "is_shown"), [({}, True), ({"CI": "true"}, False), ({"TF_BUILD": "True"}, False)])
def test_the_terminal_shows_both_values_only_outside_ci(project, env, is_shown):
    log = red_runs.wrong_seat(project, env).log
    assert ('seat: expected "23A", got "1A"' in log) == is_shown
    assert ("1A" in log) == is_shown


def test_a_small_suite_is_not_told_of_a_budget_that_it_is_far_from(project):
    assert "That took 4 extra trials." in red_runs.wrong_seat(project).summary


@pytest.mark.slow
def test_an_exception_of_several_lines_shows_its_type_and_first_lines(project):
    run = red_runs.raising_function(project)
    assert "ValidationError: 2 validation errors for Booking seat Field required" in Rendered(run.summary).text
    assert "asyncio" not in run.everything
    assert 'app.py", line 8, in answer' in run.attempts[0]["fault"]["traceback"]


@pytest.mark.slow
def test_so_does_that_of_a_command(project):
    project.write("app.py", "def answer():\n    raise ValueError('2 errors\\nseat\\n  required')\nanswer()\n")
    evals = [{"id": "book", "send": "Book a seat.", "assert": [{"contains": "23A"}]}]
    target = {"protocol": "command", "command": f"{sys.executable} app.py"}
    project.config({"target": target, "evals": evals, "retries": 0})
    assert "`ValueError: 2 errors seat required`" in project.run().summary
