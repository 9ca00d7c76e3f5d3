"""Where a file shows, and where only its name does."""

import hashlib
import re

import pytest

from tests.files.samples import DARK, LIGHT, SCRIPTED, data_url, encoded, looks_at, over_rows
from tests.suites import suite


def images_shown(page):
    return re.findall(r'<img [^>]*src="([^"]*)"', page)


def test_the_report_shows_the_image_and_all_else_its_name(project, agent):
    project.config(suite(agent, looks_at(expected="light")))
    run = project.run()
    assert images_shown(run.file("report.html")) == [data_url(DARK)]
    assert "a.png" in run.summary
    digest = hashlib.sha256(DARK).hexdigest()
    [recorded] = run.attempts[0]["turns"][0]["files"]
    assert recorded == {"name": "a.png", "media_type": "image/png", "digest": digest, "path": None}
    holders = {path.name for path in run.out.iterdir() if encoded(DARK) in path.read_text("utf-8")}
    assert holders == {"report.html", "images.jsonl"}


def test_a_private_run_keeps_only_the_name(project, agent):
    project.config(suite(agent, looks_at(expected="light")))
    project.run()  # a public run in the same folder leaves nothing behind
    project.config(suite(agent, looks_at(expected="light"), report={"private": True}))
    run = project.run()
    assert "a.png" in run.file("report.html")
    assert encoded(DARK) not in run.everything
    assert list(run.out.rglob("images.jsonl")) == []


@pytest.mark.parametrize("name", ["a.svg", "a.html"])
def test_markup_is_never_rendered(project, agent, name):
    project.write(name, SCRIPTED)
    project.config(suite(agent, looks_at(name)))
    run = project.run()
    assert name in run.file("report.html")
    assert images_shown(run.file("report.html")) == []
    assert "alert(" not in run.everything
    assert encoded(SCRIPTED) not in run.everything


def test_a_name_stays_text_and_keeps_no_secret(project, agent):
    name = "<b>a-key-for-the-agent.png"
    project.write(name, DARK)
    project.config(suite(agent, looks_at(name, "light"), target={"api_key": "${AGENT_KEY}"}))
    run = project.run(env={"AGENT_KEY": "a-key-for-the-agent"})
    assert '">&lt;b&gt;' in run.file("report.html")
    assert "a-key-for-the-agent" not in run.everything


def test_merged_shards_show_their_images_without_the_files(project, agent):
    project.config(suite(agent, over_rows(project, [{"image": f"{name}.png", "shade": "red"} for name in "ab"])))
    for number in (1, 2):
        project.run("--shard", f"{number}/2", "--out", f"shard{number}")
    for name in "ab":
        (project.folder / f"{name}.png").unlink()
    merged = project.evalgate("merge", "shard1", "shard2", "--out", "merged")
    assert set(images_shown(merged.file("report.html"))) == {data_url(DARK), data_url(LIGHT)}


@pytest.mark.slow
def test_the_actions_merge_shows_a_shards_image(project, agent, runner, github):
    project.config(suite(agent, looks_at(expected="light")))
    runner.run({"shard": "1/1", "out": "shard"}, run_id=900)
    assert runner.run({"command": "merge"}, run_id=900).code == 1
    assert images_shown((project.folder / "evalgate-results/report.html").read_text()) == [data_url(DARK)]
    assert "a.png" in github.comment
    assert encoded(DARK) not in github.comment


@pytest.mark.slow
def test_many_large_images_leave_the_report_within_its_limit(project, agent):
    for number in range(12):
        project.write(f"{number}.png", DARK + bytes([number]) * 1_000_000)
    project.config(suite(agent, over_rows(project, [{"image": f"{n}.png", "shade": "red"} for n in range(12)])))
    page = project.run().file("report.html")
    assert len(page.encode()) < 10_000_000
    assert images_shown(page)
    assert all(f">{number}.png<" in page for number in range(12))
