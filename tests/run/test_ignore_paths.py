"""`ignore_paths` and `--changed-since`."""

import pytest

from tests.outputs import assert_outputs_agree
from tests.repository import commit, git

pytestmark = pytest.mark.slow

EVAL = {"id": "sum", "send": "4", "assert": [{"contains": "4"}]}
FILES = ("README.md", "website/index.md", "website/faq/a.md", "app.py", "notes.md")


@pytest.fixture
def start(project, agent):
    def write(patterns=("/README.md", "/website/", "!/website/faq/"), target=None, **settings):
        for name in FILES:
            project.write(name, f"The file {name}.")
        target = {"url": agent.url} | (target or {})
        project.config({"target": target, "ignore_paths": list(patterns), "evals": [EVAL]} | settings)
        commit(project)

    return write


def is_skipped(project):
    run = project.run("--changed-since", "main")
    return run.results["unaffected"]


def test_a_change_to_ignored_files_passes_with_no_call(project, agent, start):
    start(server={"command": "touch started", "url": agent.url})
    project.write("README.md", "Changed.")
    project.write("website/new.md", "Untracked.")
    for _ in range(2):  # the first run's own outputs are no change
        run = project.run("--changed-since", "main")
        assert run.code == 0, run.log
        assert run.results["unaffected"]
    assert "every changed file is under `ignore_paths`" in run.summary
    assert agent.requests == []
    assert not (project.folder / "started").exists()
    assert_outputs_agree(run)
    assert project.evalgate("report", "evalgate-results").code == 0


@pytest.mark.parametrize("name", ["app.py", "website/faq/a.md", "untracked.py", "docs/README.md", "é ü.py"])
def test_any_other_file_runs_the_evals(project, agent, start, name):
    start()
    project.write("README.md", "Changed.")
    project.write(name, "Changed.")
    assert not is_skipped(project)
    assert agent.messages == ["4"]


def test_a_file_that_is_moved_into_an_ignored_folder_counts_under_its_old_name(project, start):
    start()
    git(project, "checkout", "-q", "-b", "topic")
    git(project, "mv", "app.py", "website/app.py")
    git(project, "commit", "-q", "-m", "moved")
    assert not is_skipped(project)


def test_what_the_base_branch_gained_since_is_no_change(project, start):
    start()
    git(project, "branch", "topic")
    project.write("app.py", "Later.")
    commit(project)
    git(project, "checkout", "-q", "topic")
    project.write("README.md", "Changed.")
    assert is_skipped(project)


@pytest.mark.parametrize(
    ("settings", "files", "name"),
    [
        ({}, {}, "evalgate.yml"),
        ({}, {}, ".github/workflows/evals.yml"),
        ({}, {}, "evals/new.eval.py"),
        ({"target": {"system_file": "notes.md"}}, {}, "notes.md"),
        ({"target": {"system_file": "./website/../notes.md"}}, {}, "notes.md"),
        ({"target": {"system_file": "${PROMPT:-notes.md}"}}, {}, "notes.md"),
        ({"target": {"system_file": "submodule/system.md"}}, {}, "submodule"),
        ({"server": {"command": "serve --prompt=notes.md"}}, {}, "notes.md"),
        ({"evals": [EVAL | {"dataset": "my rows.csv"}]}, {}, "my rows.csv"),
        ({"evals": [{"id": "t", "pytest": "website -k a"}]}, {}, "website/index.md"),
        ({"evals": [{"id": "p", "promptfoo": "a/p.yaml"}]}, {"a/p.yaml": "prompts: [file://../notes.md]"}, "notes.md"),
        ({"evals": [{"id": "p", "promptfoo": "p.yaml"}]}, {"p.yaml": "prompts: [file://web*/*.md]"}, "website/b.md"),
        (
            {"evals": [{"id": "p", "promptfoo": "p.yaml"}]},
            {"p.yaml": "tests: file://t.csv", "t.csv": "context\nfile://notes.md"},
            "notes.md",
        ),
        ({}, {"evals/a.eval.py": "@case(dataset='../notes.md')"}, "notes.md"),
    ],
)
def test_the_config_the_workflow_and_named_files_are_never_ignored(project, start, settings, files, name):
    for path, content in files.items():
        project.write(path, content)
    start(["*"], **settings)
    project.write("README.md", "Changed.")
    assert is_skipped(project)
    path = project.folder / name
    project.write(name, (path.read_text() if path.exists() else "") + "\n# changed")
    assert not is_skipped(project)


def test_a_prompt_that_links_to_the_readme_names_it(project, start):
    (project.folder / "prompt.md").symlink_to("README.md")
    start(target={"system_file": "prompt.md"})
    project.write("README.md", "Changed.")
    assert not is_skipped(project)


def test_with_no_change_at_all_the_evals_run(project, start):
    start()
    assert not is_skipped(project)


@pytest.mark.parametrize("pattern", ["!/website/[faq", "!./website/faq/", "!website\\faq", "!", ""])
def test_a_pattern_that_cannot_be_read_is_named(project, start, pattern):
    start(["/website/", pattern])
    project.write("website/index.md", "Changed.")
    run = project.run("--changed-since", "main")
    assert run.code == 2
    assert f"evalgate.yml:1: `{pattern}`" in run.log


def test_a_ref_that_is_missing_is_named(project, start):
    start()
    run = project.run("--changed-since", "mian")
    assert run.code == 2
    assert "`--changed-since` is `mian`" in run.log


def test_shards_that_had_nothing_to_do_merge_to_a_pass_but_do_not_stand_in_for_one_that_had(project, start):
    start(gate={"max_infrastructure_rate": 1})
    project.write(".git/info/exclude", "/[12]")
    project.write("README.md", "Changed.")
    for index in (1, 2):
        project.run("--changed-since", "main", "--shard", f"{index}/2", "--out", index)
    assert project.evalgate("merge", 1, 2).results["unaffected"]
    project.run("--shard", "1/2", "--out", 1)
    assert project.evalgate("merge", 1, 2).code == 3


def test_a_run_of_nothing_is_no_baseline(project, start):
    start(gate={"mode": "regression"})
    project.write("README.md", "Changed.")
    project.run("--changed-since", "main", "--out", "base")
    assert "it ran no eval" in project.run("--baseline", "base").summary
