import pytest

from tests.action.suites import REGRESSION, wrong_sum
from tests.fakes.github import BASE, HEAD

RUN = 900


@pytest.fixture
def shard(runner, agent):
    def run(share, event=None, inputs=None, **options):
        given = {"url": agent.url, "shard": share, "out": f"shards/{share[0]}"} | (inputs or {})
        return runner.run(given, event, run_id=RUN, **options)

    return run


@pytest.fixture
def merge(runner):
    return lambda event=None, inputs=None, **options: runner.run(
        {"command": "merge"} | (inputs or {}), event, run_id=RUN, **options
    )


def test_shards_post_nothing_and_the_merge_decides_once_on_the_newest_attempts(github, agent, shard, merge):
    agent.reply = wrong_sum
    shards = [shard(f"{index}/3") for index in (1, 2, 3)]
    assert [(result.code, result.outputs) for result in shards] == [(0, {})] * 3
    assert github.statuses == []
    assert github.comments == []

    github.permissions.pop("actions")
    merged = merge()
    assert merged.code == 1
    assert merged.dispositions == {"sum": "behavior_failure", "greeting": "passed"}
    assert github.states() == ["pending", "failure"]
    assert len(agent.messages) == 2

    agent.reply = str
    shard("1/3", attempt=2)
    assert merge(attempt=2).code == 0
    assert "evalgate passed" in github.comment


@pytest.mark.parametrize(
    ("shares", "code", "said"),
    [
        ([], 3, "every shard is missing"),
        (["1/2"], 3, "shard 2/2 is missing"),
        (["1/2", "1/2", "2/2"], 2, "given twice"),
        (["1/2", "2/3"], 2, "same N"),
    ],
)
def test_a_matrix_with_a_gap_or_a_twin_is_never_green(github, shard, merge, shares, code, said):
    for share in shares:
        shard(share)
    assert merge().code == code
    assert github.states() == ["pending", "error"]
    assert said in github.comment


def test_a_shards_bad_config_is_told_by_the_merge(github, project, shard, merge):
    project.config("evals: []")
    assert shard("1/1").code == 2
    assert github.comments == []
    assert merge().code == 2
    assert "nothing would run" in github.comment


def test_suites_and_selections_stay_apart(github, shard, merge):
    shard("1/1", inputs={"name": "docs"})
    shard("1/1", inputs={"tag": "smoke"})
    assert merge().code == 0
    assert merge(inputs={"name": "docs"}).code == 0
    assert {each["context"] for each in github.statuses} == {"evalgate (tag smoke)", "evalgate/docs"}


def test_shards_of_another_commit_leave_the_status_alone(runner, github, shard, merge):
    rerun = runner.dispatch(), {"pr-number": 7}
    assert shard("1/1", *rerun).code == 2
    assert "actions/checkout" in merge(*rerun).said("error")[0]
    runner.checkout(HEAD)
    assert shard("1/1", *rerun, attempt=2).code == 0
    assert merge(runner.dispatch(), attempt=2).code == 2
    assert github.statuses == []


def test_a_shard_whose_records_are_lost_is_red(github, shard):
    github.service.full = True
    assert shard("1/1").code == 3


def test_without_an_artifact_service_the_merge_reads_folders(shard, merge):
    env = {"ACTIONS_RESULTS_URL": None}
    assert [shard(share, env=env).code for share in ("1/2", "2/2")] == [0, 0]
    assert merge(inputs={"out": "shards"}, env=env).outputs["passed"] == "2"


def test_the_merge_of_a_sharded_base_run_stores_the_baseline(runner, github, agent, project, shard, merge):
    project.config(REGRESSION)
    agent.reply = wrong_sum
    for share in ("1/2", "2/2"):
        assert "evalgate-baseline" not in [each.name for each in github.artifacts]
        shard(share, runner.push())
        merge(runner.push())
    assert github.states(BASE, "evalgate (baseline)") == ["pending", "error", "pending", "success"]
    assert runner.run({"url": agent.url}).code == 0
