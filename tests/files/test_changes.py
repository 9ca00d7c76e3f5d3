"""A file's content is part of its case."""

from collections import Counter

import pytest

from tests.action.test_baseline_ref import packed
from tests.fakes.agent import Agent
from tests.fakes.github import BASE, MERGE
from tests.files.samples import DARK, LIGHT, looks_at, over_rows, shade_of
from tests.repository import commit
from tests.suites import one, suite

ROWS = [{"id": "a", "image": "a.png", "shade": "dark"}, {"id": "b", "image": "b.png", "shade": "light"}]
REGRESSION = {"mode": "regression"}


@pytest.fixture
def two_rows(project, agent):
    project.config(suite(agent, over_rows(project, ROWS), gate=REGRESSION, retries=0))


def digests(run):
    return {attempt["case"]["id"]: attempt["case"]["digest"] for attempt in run.attempts}


def test_a_changed_image_edits_its_case_alone(project, agent):
    rows = [{"image": "a.png", "shade": "dark"}, {"image": "b.png", "shade": "light"}]
    project.config(suite(agent, over_rows(project, rows)))
    before = digests(project.run())
    project.write("a.png", LIGHT)
    after = digests(project.run())
    assert after.keys() == before.keys()
    assert len(after.items() - before.items()) == 1


def test_a_stored_baseline_tells_the_edit(project, two_rows):
    project.run("--out", "base")
    project.write("a.png", LIGHT)
    run = project.run("--baseline", "base")
    assert run.code == 1
    assert run.results["suite_changes"]["edited"] == ["one/a"]


def test_a_regrade_does_not_reuse_the_answer_to_another_image(project, agent, two_rows):
    project.run("--out", "first")
    calls = len(agent.posts)
    project.write("a.png", DARK + b"edited")
    run = project.run("--regrade", "first")
    assert run.code == 3
    assert run.dispositions == {"one/a": "infrastructure_failure", "one/b": "passed"}
    assert len(agent.posts) == calls


@pytest.mark.slow
def test_a_regrade_gives_no_case_the_extra_trials_of_one_with_the_same_words(project, agent):
    rows = [{"id": name, "image": f"{name}.png", "shade": "dark"} for name in "ab"]
    project.config(suite(agent, over_rows(project, rows), gate=REGRESSION))
    agent.reply = lambda content: "dark"
    project.run("--out", "base", "--repeats", "10")
    agent.reply = shade_of
    first = project.run("--baseline", "base", "--out", "first")
    again = project.run("--baseline", "base", "--regrade", "first")
    assert trials(first)["one/b"] > trials(first)["one/a"]
    assert trials(again) == trials(first)


def trials(run):
    return Counter(attempt["case"]["id"] for attempt in run.attempts if attempt["side"] == "head")


def test_a_run_is_not_resumed_with_another_image(project, two_rows):
    project.run()
    assert project.run("--resume").code == 0
    project.write("a.png", DARK + b"edited")
    run = project.run("--resume")
    assert run.code == 2
    assert "another suite" in run.log


@pytest.mark.slow
def test_the_base_branch_is_sent_its_own_image(project, agent, two_rows, closing):
    base = closing(Agent(shade_of))
    commit(project)
    project.write("a.png", LIGHT)
    run = project.run("--baseline-ref", "main", "--baseline-url", base.url)
    assert run.code == 1, run.log
    assert run.results["suite_changes"]["edited"] == ["one/a"]
    replies = {(attempt["case"]["id"], attempt["side"], attempt["turns"][0]["reply"]) for attempt in run.attempts}
    assert {reply for reply in replies if reply[0] == "one/a"} == {
        ("one/a", "head", "light"),
        ("one/a", "baseline", "dark"),
    }


def shown(*cells):
    return [{"image": image, "shade": shade} for image, shade in cells]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(shown(("a.png", "DARK!"), ("b.png", "LIGHT!")), id="other expectations"),
        pytest.param(shown(("moved.png", "DARK!"), ("b.png", "LIGHT!")), id="and another name"),
        pytest.param(shown(("new/a.png", "DARK!"), ("b.png", "LIGHT!")), id="and another content"),
        pytest.param(shown(("b.png", "dark"), ("a.png", "light")), id="swapped"),
        pytest.param(shown(("", "dark"), ("b.png", "light")), id="blanked"),
        pytest.param(shown(("other.jpg", "dark"), ("b.png", "light")), id="replaced"),
    ],
)
@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["stored", "live"])
def test_rows_that_differ_only_by_their_files_keep_their_baseline(project, agent, closing, rows, baseline):
    eval_ = over_rows(project, shown(("a.png", "dark"), ("b.png", "light")))
    project.config(suite(agent, eval_, gate=REGRESSION))
    if baseline == "stored":
        project.run("--out", "base", "--repeats", "10")
        flags = ["--baseline", "base"]
    else:
        commit(project)
        flags = ["--baseline-ref", "main", "--baseline-url", closing(Agent(shade_of)).url]
    project.write("moved.png", DARK)
    project.write("new/a.png", DARK + b"edited")
    project.write("other.jpg", DARK + b"other")
    project.write("rows.jsonl", rows)
    run = project.run(*flags)
    assert run.code == 1, run.log
    assert run.results["suite_changes"]["removed"] == []
    assert run.results["suite_changes"]["edited"]


def test_a_row_is_not_taken_for_one_of_two_with_the_same_rest(project, agent):
    project.write("c.png", DARK)
    eval_ = over_rows(project, shown(("a.png", "dark"), ("c.png", "dark")))
    project.config(suite(agent, eval_, gate=REGRESSION))
    project.run("--out", "base")
    project.write("rows.jsonl", shown(("b.png", "dark")))
    assert len(project.run("--baseline", "base").results["suite_changes"]["removed"]) == 2


@pytest.mark.slow
def test_a_file_that_git_ignores_is_the_same_for_both_sides(project, agent, closing):
    project.write(".gitignore", "a.png")
    project.config(suite(agent, looks_at(), gate=REGRESSION))
    commit(project)
    base = closing(Agent(shade_of))
    agent.reply = lambda content: "unreadable"
    assert project.run("--baseline-ref", "main", "--baseline-url", base.url).code == 1
    assert set(map(shade_of, base.messages)) == {"dark"}


def in_a_template(project):
    return {"evals": [over_rows(project, ROWS)]}


def in_a_table_of_messages(project):
    project.write(
        "rows.csv", 'history\n"[{""role"":""user"",""content"":[{""type"":""input_image"",""image_url"":""a.png""}]}]"'
    )
    return {"evals": [one("?", {"matches": "."}, dataset="rows.csv", history="{{ history }}")]}


def in_code(project):
    code = """
        from evalgate import case

        @case
        async def look(t):
            await t.send("?", attach="../a.png")
            t.succeeded()
    """
    project.write("evals/look.eval.py", code)
    return {}


@pytest.mark.slow
@pytest.mark.parametrize("settings", [in_a_template, in_a_table_of_messages, in_code])
def test_an_attached_file_is_never_ignored(project, agent, settings):
    def is_skipped():
        return project.run("--changed-since", "main").results["unaffected"]

    project.write("logo.png", DARK)
    project.config({"target": {"url": agent.url}, "ignore_paths": ["*.png"]} | settings(project))
    commit(project)
    project.write("logo.png", LIGHT)
    assert is_skipped()
    project.write("a.png", LIGHT)
    assert not is_skipped()
    (project.folder / "a.png").unlink()
    assert not is_skipped()


@pytest.mark.slow
def test_the_action_sends_a_live_baseline_the_base_branchs_image(project, agent, runner, github, closing):
    base = closing(Agent(shade_of))
    project.config(suite(agent, over_rows(project, ROWS), gate=REGRESSION))
    github.trees[BASE] = packed(project.folder)
    runner.checkout(MERGE)
    project.write("a.png", DARK + b"edited")
    github.changed_files = [{"filename": "a.png", "status": "modified"}]
    result = runner.run({"baseline-url": base.url})
    assert result.code == 1, result.log
    assert set(map(shade_of, base.messages)) <= {"dark", "light"}
    assert "dark" in map(shade_of, base.messages)
