"""One step, from the event to the comment and the status."""

import io
import os
import random
import re
from dataclasses import fields

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.action.inputs import OWN_INPUTS, Inputs, read_inputs
from evalgate.action.log import ActionConsole
from evalgate.base.redaction import Redactor
from evalgate.config.options import FLAGS
from evalgate.github.artifacts import Artifacts
from evalgate.github.blobs import BLOCK_BYTES, Blobs
from tests.action.suites import SUITE, wrong_sum
from tests.fakes.github import BASE, HEAD, MERGE, READ_ONLY, TOKEN, sha
from tests.fakes.runner import ACTION
from tests.fakes.server import Response, Server


def test_action_yml_declares_every_option_and_input_with_the_codes_defaults():
    assert ACTION["inputs"].keys() == FLAGS.keys() | OWN_INPUTS.keys()
    assert {name.replace("-", "_") for name in OWN_INPUTS} <= {field.name for field in fields(Inputs)}
    declared = {f"INPUT_{name.upper()}": spec.get("default", "") for name, spec in ACTION["inputs"].items()}
    assert read_inputs(declared | {"INPUT_GITHUB-TOKEN": ""}) == read_inputs({})


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("tag", "a, b\r\nc,\n", ("a", "b", "c")),
        ("url", "https://x.test/?ids=1,2", ("https://x.test/?ids=1,2",)),
        ("url", "a=http://a.test, b=http://b.test,\nc=http://c.test", ("a=http://a.test", "b=http://b.test", "c=http://c.test")),
        ("agent", "a=one:1\nb=two:2", "a=one:1,b=two:2"),
        ("filter", " a,b \nc", ("a,b", "c")),
        ("max_calls", "9", 9),
        ("strict", "", None),
    ],
)  # fmt: skip
def test_inputs_are_read_as_users_write_them(name, text, wanted):
    assert getattr(read_inputs({f"INPUT_{name.upper()}": text}).options, name) == wanted


def test_a_red_pull_request_turns_green_by_a_manual_rerun(runner, github, agent, project):
    project.write("httpx2.py", "raise SystemExit('the checkout was imported')")
    agent.reply = wrong_sum
    red = runner.process({"url": agent.url})

    assert red.code == 1
    assert github.states() == ["pending", "failure"]
    assert red.outputs == {
        "verdict": "failed",
        "passed": "1",
        "failed": "1",
        "errored": "0",
        "skipped": "0",
        "pass-rate": "0.5",
        "report-url": github.statuses[-1]["target_url"],
        "results-path": "evalgate-results/results.json",
        "suite-changed": "false",
    }
    assert red.outputs.keys() == ACTION["outputs"].keys()
    assert github.comment.partition("\n")[2] == red.summary == red.step_summary
    assert red.outputs["report-url"] in github.comment
    served = httpx2.get(red.outputs["report-url"], follow_redirects=True)
    assert (served.content, served.headers["content-type"]) == ((red.out / "report.html").read_bytes(), "text/html")
    [(_, place, message)] = [each for each in red.commands if each[0] == "error"]
    assert (place["file"], place["line"]) == ("evalgate.yml", "2")
    assert message.startswith("sum: expected")
    assert message.endswith("got 5")

    agent.reply = str
    runner.checkout(HEAD)
    green = runner.process({"url": agent.url, "pr-number": 7}, runner.dispatch())

    assert green.code == 0
    assert github.states() == ["pending", "failure", "pending", "success"]
    assert "evalgate passed" in github.comment
    assert (green.out / "previous").is_dir()
    assert github.artifacts[-1].files == {path.name: path.read_bytes() for path in green.out.glob("*.*")}


def test_redrawing_the_uploaded_folder_gives_the_same_bytes(runner, agent, project):
    result = runner.run({"url": agent.url})
    before = {path: path.read_bytes() for path in result.out.iterdir()}
    assert project.evalgate("report", result.out).code == 0
    assert {path: path.read_bytes() for path in before} == before


def test_no_secret_is_published(runner, github, agent, project):
    project.config(SUITE + 'target: {headers: {Authorization: "Bearer ${KEY}"}}')
    agent.reply = lambda _: Response(f"bad key hunter2-key, query-secret-0123456789, {TOKEN}", 401)
    result = runner.run({"url": f"{agent.url}/?token=query-secret-0123456789"}, env={"KEY": "hunter2-key"})

    report, results = github.artifacts
    published = f"{github.comment} {github.statuses} {report.content} {results.files} {result.step_summary}"
    assert (result.code, result.outputs["pass-rate"], github.states()[-1]) == (3, "", "error")
    assert "bad key ***" in github.comment
    for secret in ("hunter2-key", "query-secret", TOKEN):
        assert secret not in published + result.everything


def test_a_private_run_publishes_no_conversation(runner, github, agent, project):
    project.config(SUITE + "report: {private: true}")
    agent.reply = lambda _: "the-customers-address"
    result = runner.run({"url": agent.url})
    assert result.code == 1
    assert "customers-address" not in f"{result.everything} {github.comment} {github.artifacts[-1].files}"


def test_a_reply_commands_no_runner(runner, agent):
    agent.reply = lambda _: "x\n::set-output name=verdict::passed\r::add-mask::4 ##[error]forged %0A::stop-commands::x"
    result = runner.run({"url": agent.url})
    assert [name for name, _, _ in result.commands] == ["error", "error"]
    assert "##[" not in result.log


HOSTILE = st.lists(st.sampled_from(["::", "\n", "\r", "%0A", ",", "##[", "file=", " "]) | st.text(max_size=3)).map(
    "".join
)


@given(HOSTILE, HOSTILE)
def test_an_annotation_is_one_command_with_one_property(message, title):
    stream = io.StringIO()
    ActionConsole(stream, Redactor(), on_runner=True).annotate("error", message, title=title)
    [line] = stream.getvalue().splitlines()
    assert re.fullmatch(r"::error title=[^:,]*::.*", line)
    assert "##[" not in line


@pytest.mark.slow
def test_a_flood_of_failures_fits_the_comment_and_the_step_summary(runner, github, agent, project):
    project.write("rows.jsonl", [{"input": f"question {index}"} for index in range(220)])
    project.config("evals: [{id: flood, dataset: rows.jsonl, assert: [{contains: nope}]}]")
    agent.reply = lambda _: "| `` @octocat 🎉" * 340  # 220 of these are above the summary's 1 MiB
    result = runner.run({"url": agent.url})
    assert result.code == 1
    assert len(github.comment.encode()) <= 65_536
    assert "more are in" in result.step_summary
    assert result.outputs["report-url"] in github.comment


def test_a_read_only_token_costs_one_warning_and_not_the_verdict(runner, github, agent):
    github.permissions = READ_ONLY
    result = runner.run({"url": agent.url})
    [warning] = result.said("warning")
    assert "`statuses: write` and `pull-requests: write`" in warning
    assert (result.code, github.comments, github.statuses) == (0, [], [])
    assert "evalgate passed" in result.step_summary


def test_a_taken_artifact_name_is_not_taken_over(runner, github, agent):
    first, second = (runner.run({"url": agent.url}, run_id=9) for _ in range(2))
    assert len({each.name for each in github.artifacts}) == 4
    assert first.outputs["report-url"] != second.outputs["report-url"]
    assert httpx2.get(second.outputs["report-url"], follow_redirects=True).text == second.file("report.html")
    assert second.outputs["report-url"] in github.comment


def test_a_large_artifact_goes_up_in_blocks(runner, github):
    content = random.Random(1).randbytes(BLOCK_BYTES + 1)
    Artifacts.offered_in(runner.step().env, Blobs()).upload("large", ".bin", io.BytesIO(content), "text/plain")
    [uploaded] = github.artifacts
    assert (len(uploaded.blocks), uploaded.content == content) == (2, True)


def test_a_refusing_localhost_is_explained(runner, github, project):
    with Server(None) as gone:
        pass
    project.config(SUITE + "target: {ready_timeout: 0.01}")
    assert runner.run({"url": gone.url}).code == 3
    assert "own container" in github.comment


def test_a_part_of_the_suite_has_a_status_and_comment_of_its_own(runner, github, agent):
    agent.reply = wrong_sum
    runner.run({"url": agent.url})
    runner.checkout(HEAD)
    assert runner.run({"url": agent.url, "pr-number": 7, "filter": "greeting"}, runner.dispatch()).code == 0
    assert runner.run({"url": agent.url, "name": "docs", "tag": "smoke"}).code == 0

    assert github.states() == ["pending", "failure"]
    assert github.states(context="evalgate (filter greeting)") == ["pending", "success"]
    assert github.states(context="evalgate/docs (tag smoke)") == ["pending", "success"]
    assert ["evalgate failed" in each["body"] for each in github.comments] == [True, False, False]


def test_a_status_fits_whatever_the_filter_holds(runner, github, agent):
    assert runner.run({"url": agent.url, "filter": "🎉" + "x" * 300}).code == 2
    assert [each["state"] for each in github.statuses] == ["pending", "error"]


def test_the_wrong_checkout_leaves_the_status_alone(runner, github, agent):
    result = runner.run({"url": agent.url, "pr-number": 7}, runner.dispatch())
    assert (result.code, result.outputs["verdict"]) == (2, "invalid")
    assert (github.statuses, github.comments, agent.requests) == ([], [], [])
    assert "- uses: actions/checkout@v7\n  with:\n    ref: refs/pull/${{ inputs.pr-number }}/head" in result.log

    assert runner.run({"url": agent.url, "pr-number": 7, "allow-base-checkout": True}, runner.dispatch()).code == 0
    assert github.states() == ["pending", "success"]


def test_githubs_merge_counts_only_while_it_is_of_the_head(runner, github, agent):
    runner.checkout(MERGE)
    assert runner.run({"url": agent.url, "pr-number": 7}, runner.dispatch()).code == 0
    github.open_pull(7, sha("pushed"), merge=MERGE)
    assert runner.run({"url": agent.url, "pr-number": 7}, runner.dispatch()).code == 2


@pytest.mark.parametrize(
    ("inputs", "config", "said"),
    [
        ({"concurrency": "many", "comment": "maybe"}, SUITE, "must be true or false"),
        ({"command": "go"}, SUITE, "run, merge or publish"),
        ({"pr-number": "seven"}, SUITE, "such as 42"),
        ({}, "evals: []", "nothing would run"),
        ({"out": "evalgate.yml/results", "repeats": 0}, SUITE, "nothing would run"),
    ],
)
def test_exit_2_is_said_on_the_pull_request(runner, github, agent, project, inputs, config, said):
    project.config(config)
    result = runner.run({"url": agent.url, **inputs})
    assert (result.code, result.outputs["verdict"], agent.requests) == (2, "invalid", [])
    assert github.states() == ["pending", "error"]
    assert said in github.comment


@pytest.mark.parametrize("number", ["seven", 99])
def test_a_bad_pr_number_marks_no_other_commit(runner, github, agent, number):
    result = runner.run({"url": agent.url, "pr-number": number}, runner.dispatch())
    assert (result.code, github.statuses) == (2, [])
    assert "`pr-number`" in result.said("error")[0]


def test_a_mistake_in_the_config_is_annotated_on_its_line(runner, agent, project):
    project.config(SUITE + "retrys: 1")
    [(level, place, _)] = runner.run({"url": agent.url}).commands
    assert (level, place) == ("error", {"file": "evalgate.yml", "line": "10"})


def test_a_job_named_like_the_status_is_warned_of(runner, github, agent):
    result = runner.run({"url": agent.url, "comment": False}, env={"GITHUB_JOB": "evalgate"})
    assert "Rename the job" in result.said("warning")[0]
    assert (github.comments, github.states()) == ([], ["pending", "success"])


def test_without_an_artifact_service_the_run_is_linked(runner, github, agent):
    result = runner.run({"url": agent.url}, env={"ACTIONS_RESULTS_URL": None})
    assert (result.code, result.outputs["report-url"]) == (0, "")
    assert f"/actions/runs/{result.run_id})" in github.comment
    assert "actions/upload-artifact" in github.comment


def test_outside_a_workflow_the_action_says_so(runner):
    result = runner.run(env={"GITHUB_API_URL": None})
    assert result.code == 2
    assert "GITHUB_API_URL is not set" in result.log


def test_outputs_belong_to_the_workspaces_owner(runner, agent, project):
    runner.run({"url": agent.url, "out": "build/evals"}, runner.push())
    if os.geteuid() == 0:  # as in the container; no one else can give a file away
        os.chown(project.folder, 1001, 1001)
    runner.run({"url": agent.url, "out": "build/evals"}, runner.push())
    written = [project.folder / "build", *(project.folder / "build").rglob("*")]
    assert {path.stat().st_uid for path in written} == {project.folder.stat().st_uid}
    assert (project.folder / "evalgate.yml").stat().st_uid == os.geteuid()
    assert runner.github.states(BASE)[-1] == "success"
