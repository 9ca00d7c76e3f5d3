"""Records that can be trusted, and outputs that can be drawn again."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from evalgate.base.json_values import digest_of
from evalgate.store.folder import OUTPUTS
from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.suites import numbered, suite


@pytest.fixture
def run(project, agent):
    agent.reply = {
        "0": "0",
        "1": completion("wrong 😀", tools=[("t", {"z": 1, "a": 2.0})]),
        "2": Response("no", 400),
    }.get
    project.config(suite(agent, numbered(project, 3)))
    return project.run()


def redraw(project):
    return project.evalgate("report", "evalgate-results")


def test_report_draws_the_same_bytes_with_no_config_and_no_call(project, agent, run):
    drawn = {name: (run.out / name).read_bytes() for name in OUTPUTS}
    for path in (*(run.out / name for name in OUTPUTS), project.folder / "evalgate.yml", project.folder / "rows.jsonl"):
        path.unlink()
    calls = len(agent.requests)
    assert project.process("report", "evalgate-results").code == 0
    assert {name: (run.out / name).read_bytes() for name in OUTPUTS} == drawn
    assert len(agent.requests) == calls


def test_ids_are_stable_and_unknowns_are_null(project, run):
    first = {each["case"]["id"]: each for each in run.attempts}
    assert {each["case"]["id"]: each["id"] for each in project.run().attempts} == {
        key: each["id"] for key, each in first.items()
    }
    turn = first["rows/0"]["turns"][0]
    assert (turn["cost_usd"], turn["trace_id"], turn["usage"]["cached_tokens"]) == (None, None, None)
    assert first["rows/2"]["fault"] | {"message": ""} == {
        "class": "agent",
        "category": "http_status",
        "retryable": False,
        "message": "",
        "traceback": None,
        "detail": "no",
    }


def test_a_new_run_keeps_the_earlier_ones(project, run):
    first = run.file("attempts.jsonl")
    project.run()
    project.run()
    assert run.file("previous/1/attempts.jsonl") == first
    assert project.evalgate("report", "evalgate-results/previous/2").code == 0


def resigned(record):
    return record | {"digest": digest_of({key: value for key, value in record.items() if key != "digest"})}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda bad, rest: [bad | {"disposition": "passed"}, *rest], "(case rows/1) was altered"),
        (
            lambda bad, rest: [bad, resigned(bad | {"disposition": "passed"}), *rest],
            "two different records have the id",
        ),
        (lambda bad, rest: [resigned(bad | {"disposition": "passed"}), *rest], "added or removed"),
        (lambda bad, rest: rest, "added or removed"),
        (lambda bad, rest: [bad | {"schema": "evalgate/attempt/v9"}, *rest], "Upgrade evalgate"),
        (lambda bad, rest: [[], *rest], "attempts.jsonl:1: is not an evalgate record"),
    ],
)
def test_altered_records_are_refused(project, run, change, message):
    bad, *rest = sorted(run.attempts, key=lambda each: each["case"]["id"] != "rows/1")
    project.write("evalgate-results/attempts.jsonl", change(bad, rest))
    refused = redraw(project)
    assert refused.code == 2
    assert message in refused.log


def test_an_altered_manifest_is_refused(project, run):
    project.write("evalgate-results/manifest.json", run.manifest | {"gate": {"min_pass_rate": 0}})
    assert "manifest.json: this record was altered" in redraw(project).log


def test_records_survive_another_spelling_of_the_same_json(project, run):
    lines = [json.dumps(dict(reversed(each.items())), ensure_ascii=False) for each in run.attempts]
    project.write("evalgate-results/attempts.jsonl", "\r\n".join([*lines, lines[0], ""]).encode())
    assert redraw(project).code == 0


@pytest.mark.parametrize("sample", sorted((Path(__file__).parent / "formats").iterdir()), ids=lambda path: path.name)
def test_a_stored_sample_of_each_format_opens_whole(project, sample):
    shutil.copytree(sample, project.folder / "evalgate-results")
    run = redraw(project)
    stored = json.loads((sample / "results.json").read_text())
    assert run.code == 0
    assert {key: run.results[key] for key in ("schema", "verdict", "counts", "metrics")} == {
        key: stored[key] for key in ("schema", "verdict", "counts", "metrics")
    }
    assert all(then.items() <= now.items() for then, now in zip(stored["cases"], run.results["cases"], strict=True))


def test_records_are_strict_json_whatever_was_said(project, agent):
    call = '{"function": {"name": "t", "arguments": "{\\"x\\": 1e999, \\"y\\": \\"\\\\ud800\\"}"}}'
    agent.reply = lambda _: Response('{"choices": [{"message": {"content": "\\udc00", "tool_calls": [' + call + "]}}]}")
    project.write("rows.jsonl", b'{"id": "\\ud800", "input": "a\\ud800"}')
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": [{"contains": "{{ input }}"}]}))
    run = project.run()
    assert run.code == 1
    assert json.loads(run.file("attempts.jsonl"), parse_constant=pytest.fail)["disposition"] == "behavior_failure"
    assert redraw(project).code == 0


def test_a_mistyped_flag_loses_nothing_that_was_paid_for(project, agent):
    project.config(suite(agent))
    project.run()
    assert [project.run(*flags).code for flags in (["--filter", "typo"], ["--tag", "typo"])] == [2, 2]
    assert (project.run("--resume").code, len(agent.posts)) == (0, 1)


@pytest.mark.parametrize("flags", [["--repeats", "x"], ["--no-such"], ["--resume", "--filter", "typo"]])
def test_no_stale_verdict_stands_after_a_refusal(project, agent, flags):
    project.config(suite(agent))
    project.run()
    run = project.run(*flags)
    assert run.code == 2
    assert not (run.out / "results.json").exists() or run.results["verdict"] == "invalid"
    assert (project.run("--resume").code, len(agent.posts)) == (0, 1)


def test_a_second_run_into_the_same_folder_is_refused(project, agent):
    asked, release = threading.Event(), threading.Event()
    agent.reply = lambda text: text if asked.is_set() else asked.set() or (release.wait(60) and text)
    project.config(suite(agent))
    first = project.start("run")
    assert asked.wait(60)
    second = project.run()
    release.set()
    assert (second.code, "another run is writing there" in second.log) == (2, True)
    assert (project.finish(first).code, project.evalgate("report", "evalgate-results").code) == (0, 0)


def test_an_output_is_replaced_whole(project, agent):
    project.config(suite(agent))
    with (project.run().out / "results.json").open() as reader:
        project.evalgate("report", "evalgate-results")
        assert os.fstat(reader.fileno()).st_nlink == 0  # a reader keeps the old file, whole
