"""A pull request that changes only ignored files."""

import pytest

from tests.fakes.github import HEAD, sha

README = [{"filename": "README.md"}]


@pytest.fixture(autouse=True)
def config(project, runner):
    project.write("prompt.md", "Be kind.")
    target = {"system_file": "prompt.md", "headers": {"Authorization": "${TOKEN}"}}
    evals = [{"id": "sum", "send": "4", "assert": [{"contains": "4"}]}]
    project.config({"target": target, "ignore_paths": ["*.md", "/docs/"], "evals": evals})


def queued(runner, github):
    ref = "refs/heads/gh-readonly-queue/main/pr-7-abc"
    group = {"head_sha": HEAD, "head_ref": ref, "base_ref": "refs/heads/main"}
    return runner.event("merge_group", {"merge_group": group}, HEAD, ref)


@pytest.mark.parametrize("in_queue", [False, True])
def test_it_sets_the_required_status_with_no_preview_and_no_secret(runner, github, in_queue):
    github.changed_files = README
    result = runner.run({"preview-timeout": 1}, queued(runner, github) if in_queue else None)
    assert result.code == 0, result.log
    assert result.results["unaffected"]
    assert result.outputs["verdict"] == "passed"
    assert github.states(HEAD)[-1] == "success"
    assert github.statuses[-1]["context"] == "evalgate"
    assert "ignore_paths" in github.statuses[-1]["description"]
    assert not any("deployments" in request.path for request in github.requests)


def ran(runner, agent, event=None, **options):
    result = runner.run(
        {"url": agent.url, "pr-number": 7, "preview-timeout": 1}, event, env={"TOKEN": "a-long-token"}, **options
    )
    assert result.code == 0, result.log
    return bool(agent.messages) and not result.results["unaffected"]


@pytest.mark.parametrize(
    "files",
    [
        [{"filename": "docs/app.py", "previous_filename": "app.py"}],
        [{"filename": "prompt.md"}],
        [*({"filename": f"docs/{number}.md"} for number in range(3000)), {"filename": "app.py"}],
    ],
    ids=["renamed", "named", "3,001"],
)
def test_these_run_the_evals(runner, github, agent, files):
    github.changed_files = files
    assert ran(runner, agent)


def test_a_merge_queues_list_is_cut_at_300_files(runner, github, agent):
    github.changed_files = [*({"filename": f"docs/{number}.md"} for number in range(300)), {"filename": "app.py"}]
    result = runner.run({"url": agent.url}, queued(runner, github), env={"TOKEN": "a-long-token"})
    assert result.results["counts"]["passed"] == 1


def test_the_list_of_a_later_push_says_nothing_of_this_commit(runner, github, agent):
    github.changed_files = README
    event = runner.pull_request()
    github.pulls[7]["head"]["sha"] = sha("later")
    assert ran(runner, agent, event)


def test_a_manual_run_runs_them(runner, github, agent):
    github.changed_files = README
    runner.checkout(HEAD)
    assert ran(runner, agent, runner.dispatch())


def test_a_rerun_runs_them(runner, github, agent):
    github.changed_files = README
    assert ran(runner, agent, attempt=2)
