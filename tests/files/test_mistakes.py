"""A file that cannot be sent is exit 2, before any call."""

import os

import pytest

from evalgate.base import limits
from tests.files.samples import DARK, PDF, looks_at, over_rows
from tests.foundry.team import CLOUD, DIRECT
from tests.suites import suite


@pytest.fixture
def unfit_files(project):
    outside = project.folder.parent / "outside.png"
    outside.write_bytes(DARK)
    (project.folder / "link.png").symlink_to(outside)
    (project.folder / "up").symlink_to(outside.parent)
    project.write(".git/config", "[core]")
    project.write("pointer.png", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n")
    project.write("empty.png", b"")
    os.truncate(project.write("large.png", DARK), limits.ATTACHMENT_BYTES + 1)
    (project.folder / "folder.png").mkdir()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing.png", "cannot be read"),
        ("A.PNG", "Did you mean `a.png`?"),
        ("../outside.png", "outside the repository"),
        ("link.png", "outside the repository"),
        ("up/outside.png", "outside the repository"),
        (".git/config", "outside the repository"),
        ("pointer.png", "Git LFS pointer"),
        ("large.png", "limit of 20 MiB"),
        ("empty.png", "is empty"),
        ("folder.png", "is a folder"),
    ],
)
@pytest.mark.parametrize("named_by", ["attach", "a part"])
def test_an_unfit_file_is_named_with_its_row(project, agent, unfit_files, path, cause, named_by):
    rows = [{"image": image, "shade": "dark"} for image in ("a.png", path)]
    eval_ = over_rows(project, rows)
    if named_by == "a part":
        parts = [{"type": "input_image", "image_url": row["image"]} for row in rows]
        project.write("rows.jsonl", [{"messages": [{"role": "user", "content": [part]}]} for part in parts])
        eval_ = {"id": "parts", "dataset": "rows.jsonl", "assert": [{"equals": "dark"}]}
    project.config(suite(agent, eval_))
    run = project.run()
    assert run.code == 2
    assert "row 2" in run.log
    assert path in run.log
    assert cause in run.log
    assert agent.requests == []


def test_a_link_within_the_repository_is_followed(project, agent):
    (project.folder / "link.png").symlink_to("a.png")
    project.config(suite(agent, looks_at("link.png")))
    assert project.run().code == 0


def test_a_misspelt_column_does_not_pass_for_an_empty_cell(project, agent):
    project.config(suite(agent, over_rows(project, [{"picture": "a.png", "shade": "nothing"}])))
    run = project.run()
    assert run.code == 2
    assert "the column `image`, which no row has" in run.log


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"protocol": "appkit"}, "carries no files"),
        ({"protocol": "anthropic", "model": "m"}, "not `a.zip`"),
        ({"protocol": "http", "body": {"q": "{{ message }}"}}, "does not send `files`"),
        ({"protocol": "http", "body": {"q": "{{ message }} {{ files[0].base64 }}"}}, "the content of each file"),
    ],
)
def test_a_target_that_would_drop_a_file_is_refused(project, agent, target, cause):
    project.write("a.zip", PDF)
    project.config(suite(agent, looks_at(["a.png", "a.zip"]), target=target))
    run = project.run()
    assert run.code == 2
    assert cause in run.log
    assert agent.requests == []


def test_a_function_must_declare_files(project):
    project.write("app.py", "def answer(message):\n    return 'dark'")
    project.config({"target": {"protocol": "python", "function": "app.py:answer"}, "evals": [looks_at()]})
    run = project.run()
    assert run.code == 2
    assert "declares no `files`" in run.log


@pytest.mark.parametrize(
    ("target", "check", "cause"),
    [(CLOUD, {"contains": "dark"}, "has a file"), (DIRECT, {"foundry": "coherence"}, "are sent only text")],
)
def test_foundrys_own_runs_take_no_file(team, target, check, cause):
    run = team.write(check, target=target, each={"attach": "a.png"}).validate()
    assert run.code == 2
    assert cause in run.log
