import shutil

import pytest

from tests.suites import numbered, one, suite


@pytest.fixture
def legs(project, agent):
    agent.reply = lambda text: "wrong" if text == "7" else text
    project.config(suite(agent, numbered(project, 10), one(), gate={"min_pass_rate": 0.8}))
    for index in range(1, 5):
        leg = project.run("--shard", f"{index}/4", "--out", f"leg{index}")
        assert leg.code == 0
        assert not (leg.out / "results.json").exists()
    return ["leg1", "leg2", "leg3", "leg4"]


def merge(project, *folders):
    return project.evalgate("merge", *folders, "--out", "merged")


def test_four_shards_merged_are_one_run(project, agent, legs):
    assert len(agent.posts) == 11
    merged = merge(project, *reversed(legs))
    assert len(agent.posts) == 11
    whole = project.run()
    assert merged.code == whole.code == 0
    assert all(merged.results[key] == whole.results[key] for key in ("cases", "counts", "verdict", "reasons"))
    assert project.evalgate("report", "merged").code == 0


def test_a_missing_leg_is_inconclusive_even_if_it_had_no_cases(project, agent, legs):
    run = merge(project, *legs[1:])
    assert run.code == 3
    assert "shard 1/4" in run.results["reasons"][0]
    project.config(suite(agent))
    assert [project.run("--shard", f"{index}/2", "--out", f"leg{index}").code for index in (1, 2)] == [0, 0]
    assert (merge(project, "leg1").code, merge(project, "leg1", "leg2").code) == (3, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shard", "4/5"], "is one of 5 shards"),
        (["--shard", "3/4"], "shard 3/4 was given twice"),
        (["--shard", "4/4", "--repeats", 2], "another suite"),
        ([], "is a whole run"),
    ],
)
def test_legs_that_do_not_belong_together_are_refused(project, legs, flags, message):
    project.run(*flags, "--out", "leg4")
    run = merge(project, *legs)
    assert (run.code, run.results["verdict"]) == (2, "invalid")
    assert message in run.log


def test_legs_of_another_commit_or_target_are_refused(project, agent, legs):
    project.run("--shard", "4/4", "--out", "leg4", env={"GITHUB_SHA": "b" * 40})
    assert "another commit" in merge(project, *legs).log
    project.run("--shard", "4/4", "--out", "leg4", "--url", f"{agent.url}/other")
    assert "another target" in merge(project, *legs).log


def test_a_folder_that_holds_no_run_is_named(project, legs):
    shutil.rmtree(project.folder / "leg2")
    assert "leg2/manifest.json: cannot be read" in merge(project, *legs).log


def test_a_leg_alone_is_never_green_and_is_never_merged_over(project, agent):
    project.config(suite(agent, numbered(project, 4), gate={"max_infrastructure_rate": 0.5}))
    records = project.run("--shard", "1/2").file("attempts.jsonl")
    assert project.evalgate("report", "evalgate-results").results["verdict"] == "inconclusive"
    refused = project.evalgate("merge", "evalgate-results")
    assert (refused.code, refused.file("attempts.jsonl")) == (2, records)
