"""The examples do what they say, with no more permissions than they declare."""

import shutil

import pytest

from evalgate.demo.agent import serving
from tests.fakes.github import BASE, FORK, HEAD, MERGE, GitHub, sha
from tests.fakes.runner import ROOT, Runner
from tests.packaging.workflow import load, play

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
STARTER = "evalgate/starter/workflow.yml"
CONFIGS = [
    *sorted(EXAMPLES.rglob("evalgate.yml")),
    ROOT / "evalgate/starter/evalgate.yml",
    ROOT / ".github/evalgate.yml",
]
WORKFLOWS = [path for path in sorted(EXAMPLES.rglob("*.yml")) if "\njobs:" in path.read_text()]
VARIABLES = {
    "OPENAI_API_KEY": "a-key-for-the-models",
    "VERCEL_AUTOMATION_BYPASS_SECRET": "a-bypass-secret",
    "AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": "https://127.0.0.1/api/projects/shop",
}


def relative(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def preview():
    with serving(broken=False) as url:
        yield url


@pytest.fixture
def github(closing, preview):
    github = closing(GitHub())
    github.deploy(HEAD, preview)
    github.deploy(BASE, f"{preview}/production", environment="Production")
    return github


@pytest.fixture
def runner(github, project):
    project.config((ROOT / "evalgate/starter/evalgate.yml").read_bytes().partition(b"\ngate:")[0])
    return Runner(github, project.folder)


def adopt(runner, example):
    shutil.copytree(EXAMPLES / example, runner.workspace, dirs_exist_ok=True)


def assert_clean(result):
    assert (result.code, result.said("warning")) == (0, []), result.log


@pytest.mark.parametrize("config", CONFIGS, ids=relative)
def test_each_config_is_valid(project, config):
    checked = project.evalgate("validate", "--config", config, env=VARIABLES)

    assert checked.code == 0, checked.log
    assert "warning" not in checked.log.lower()


def test_each_workflow_is_indexed_and_has_no_path_filter():
    index = (ROOT / "docs/reference/github.md").read_text()
    for path in WORKFLOWS:
        assert f"(../../{relative(path)})" in index
        assert "paths" not in str(load(path)["on"])


def test_the_starter_serves_a_pull_request_and_both_kinds_of_rerun(runner, github):
    shutil.copy(ROOT / "evalgate/starter/evalgate.yml", runner.workspace)
    assert_clean(play(runner, STARTER, runner.push()))
    by_number = runner.event("workflow_dispatch", {"inputs": {"pr-number": "7"}})
    for event in (runner.pull_request(), by_number, runner.dispatch("feature")):
        assert_clean(play(runner, STARTER, event))

    assert github.states() == ["pending", "success"] * 3
    assert len(github.comments) == 1


@pytest.mark.parametrize("trigger", ["push", "deployment_status", "repository_dispatch", "issue_comment"])
def test_a_trigger_gates_the_pull_request_s_head(runner, github, preview, trigger):
    [deployment, _] = github.deployments
    sent = {"url": preview, "environment": "preview", "git": {"sha": HEAD}, "project": {"name": "shop"}}
    payloads = {
        "deployment_status": {"deployment": deployment, "deployment_status": deployment["statuses"][-1]},
        "repository_dispatch": {"action": "vercel.deployment.success", "client_payload": sent},
        "issue_comment": {
            "issue": {"number": 7, "pull_request": {}},
            "comment": {"body": "/evalgate", "user": {"login": "maintainer"}},
        },
    }
    event = runner.push("feature") if trigger == "push" else runner.event(trigger, payloads[trigger])

    assert_clean(play(runner, f"examples/triggers/{trigger}.yml", event))
    assert github.states() == ["pending", "success"]
    assert len(github.comments) == 1


def test_the_merge_queue_s_commit_gets_the_status(runner, github, preview):
    ref = f"refs/heads/gh-readonly-queue/main/pr-7-{BASE}"
    github.deploy(queued := github.commit("queued", ref.removeprefix("refs/heads/")), preview)
    event = runner.event("merge_group", {"merge_group": {"head_sha": queued, "head_ref": ref}}, queued, ref)

    assert_clean(play(runner, "examples/triggers/merge_group.yml", event))
    assert github.states(queued) == ["pending", "success"]


def test_the_nightly_run_has_a_status_of_its_own(runner, github):
    assert_clean(play(runner, "examples/triggers/schedule.yml", runner.event("schedule")))
    assert github.states(BASE, "evalgate/nightly") == ["pending", "success"]


def test_the_matrix_decides_once(runner, github):
    adopt(runner, "matrix")
    name = "examples/matrix/workflow.yml"
    shards = load(name)["jobs"]["shards"]["strategy"]["matrix"]["shard"]
    for shard in shards:
        contexts = {"matrix": {"shard": shard}, "strategy": {"job-total": len(shards)}}
        assert_clean(play(runner, name, runner.pull_request(), "shards", run_id=1, **contexts))
    assert not github.statuses

    merged = play(runner, name, runner.pull_request(), run_id=1)

    assert_clean(merged)
    assert (merged.outputs["passed"], github.states()[-1]) == ("4", "success")


def test_each_app_of_the_monorepo_has_its_own_status_and_comment(runner, github, preview):
    adopt(runner, "monorepo")
    name = "examples/monorepo/workflow.yml"
    for app in load(name)["jobs"]["evals"]["strategy"]["matrix"]["app"]:
        github.deploy(HEAD, preview, environment=f"Preview – {app}")
        assert_clean(play(runner, name, runner.pull_request(), matrix={"app": app}))
        assert github.states(context=f"evalgate/{app}") == ["pending", "success"]
    assert len(github.comments) == 2


def test_a_push_records_the_baseline_that_a_pull_request_is_compared_with(runner, github):
    adopt(runner, "regression")
    assert_clean(play(runner, "examples/regression/workflow.yml", runner.push()))
    github.deployments.pop()  # so that only the stored baseline is there

    compared = play(runner, "examples/regression/workflow.yml", runner.pull_request())

    assert_clean(compared)
    assert {case["change"] for case in compared.results["cases"]} == {"unchanged"}


def test_a_fork_gets_a_comment_and_only_a_maintainer_s_run_turns_it_green(runner, github, preview):
    adopt(runner, "forks")
    github.open_pull(8, head := sha("fork"), repository=FORK, merge=MERGE)
    github.deploy(head, preview)
    first = play(runner, "examples/forks/workflow.yml", runner.pull_request(8), read_only=True)
    assert (first.code, github.comments) == (0, []), first.log

    completed = runner.event("workflow_run", {"workflow_run": github.runs[first.run_id]})
    assert_clean(play(runner, "examples/forks/publish.yml", completed, "publish"))
    assert "Reported by the fork" in github.comment
    assert "success" not in github.states(head)

    rerun = runner.event("workflow_dispatch", {"inputs": {"pr-number": "8"}})
    assert_clean(play(runner, "examples/forks/rerun.yml", rerun))
    assert github.states(head)[-1] == "success"
