"""`t.send(text, attach=...)`."""

import pytest

from tests.fakes.agent import Agent
from tests.files.samples import DARK, LIGHT, shade_of
from tests.repository import commit

IN_A_LOOP = ['for name in ["c"]:', '    await t.send("?", attach=f"{name}.png")']
BY_A_GLOB = 'await t.send("?", attach=Path(__file__).parent.glob("*.png"))'


@pytest.fixture
def write(project, agent):
    def write(*lines, rows=({"name": "c", "image": "c.png"},), **settings):
        project.write("evals/c.png", DARK)
        project.write("evals/rows.jsonl", list(rows))
        head = (
            'from pathlib import Path\nfrom evalgate import case\n\n@case(dataset="rows.jsonl")\nasync def look(t):\n'
        )
        body = "".join(f"    {line}\n" for line in (*lines, "t.succeeded()"))
        project.write("evals/look.eval.py", head + body)
        project.config({"target": {"url": agent.url}, **settings})

    return write


@pytest.mark.parametrize(
    "lines",
    [
        ['await t.send("?", attach="c.png")'],
        ['await t.send("?", attach=[t.row["image"]])'],
        ['name = t.row["name"]', 'await t.send("?", attach=f"{name}.png")'],
        IN_A_LOOP,
        [BY_A_GLOB],
        ["import glob", 'await t.send("?", attach=glob.glob("evals/*.png"))'],
        ["def page(name):", '    return f"{name}.png"', 'await t.send("?", attach=page("c"))'],
    ],
)
def test_the_file_is_sent_and_a_changed_one_edits_its_case(project, write, lines):
    write(*lines)
    run = project.run("--out", "base")
    assert run.code == 0, run.log
    [before] = run.attempts
    assert before["turns"][0]["reply"] == "dark"
    assert project.run("--baseline", "base").results["suite_changes"]["edited"] == []

    project.write("evals/c.png", LIGHT)
    run = project.run("--baseline", "base")
    assert run.results["suite_changes"]["edited"] == [before["case"]["id"]]


@pytest.mark.parametrize(("flags", "code"), [(["--resume"], 2), (["--regrade", "evalgate-results"], 3)])
def test_the_answer_to_another_file_is_not_reused(project, write, flags, code):
    write(*IN_A_LOOP)
    project.run()
    assert project.run(*flags).code == 0
    project.write("evals/c.png", LIGHT)
    assert project.run(*flags).code == code


@pytest.mark.slow
def test_the_base_branchs_copy_tells_the_edit_though_the_case_passes(project, write, closing):
    write(*IN_A_LOOP, gate={"mode": "regression"})
    commit(project)
    flags = ["--baseline-ref", "main", "--baseline-url", closing(Agent(shade_of)).url]
    assert project.run(*flags).results["suite_changes"]["edited"] == []
    project.write("evals/c.png", LIGHT)
    assert len(project.run(*flags).results["suite_changes"]["edited"]) == 1


@pytest.mark.slow
def test_a_base_branch_whose_glob_misses_an_ignored_file_excuses_nothing(project, agent, write, closing):
    project.write(".gitignore", "c.png")
    write(BY_A_GLOB, 't.check(t.reply, lambda reply: reply == "dark")', gate={"mode": "regression"})
    commit(project)
    agent.reply = lambda content: "unreadable"
    run = project.run("--baseline-ref", "main", "--baseline-url", closing(Agent(shade_of)).url)
    assert run.code == 1, run.log


@pytest.mark.slow
@pytest.mark.parametrize("lines", [IN_A_LOOP, ["from asking.pages import ask", "await ask(t)"]])
def test_ignore_paths_runs_an_eval_whose_files_it_cannot_know(project, write, lines):
    project.write("asking/pages.py", 'async def ask(t):\n    await t.send("?", attach="c" + ".png")')
    write(*lines, ignore_paths=["*.png"])
    commit(project)
    project.write("evals/c.png", LIGHT)
    assert not project.run("--changed-since", "main").results["unaffected"]


def test_a_judge_gets_a_file_that_only_the_run_names(project, write, closing):
    judge = closing(Agent(lambda material: '{"choice": "yes"}'))
    write(*IN_A_LOOP, 'await t.judge.closed_qa("right?")', judge={"url": judge.url, "model": "m"})
    assert project.run().code == 0
    assert shade_of(judge.messages[0]) == "dark"


def test_a_cell_that_is_empty_in_every_row_is_refused(project, write):
    write('await t.send("?", attach=t.row["image"])', rows=[{"name": "c", "image": ""}])
    run = project.run()
    assert run.code == 2
    assert "`attach` is empty in every row" in run.log


def test_a_missing_file_is_named_before_any_call(project, agent, write):
    write("""await t.send("?", attach=f"{t.row['name']}.png")""", rows=[{"name": "c"}, {"name": "gone"}])
    run = project.run()
    assert run.code == 2
    assert "row 2" in run.log
    assert "gone.png" in run.log
    assert agent.requests == []


def test_a_row_that_gets_round_attaching_needs_no_file(project, write):
    lines = ['if t.row["name"]:', """    await t.send("?", attach=f"{t.row['name']}.png")""", "else:"]
    write(*lines, '    await t.send("?")', rows=[{"id": 1, "name": "c"}, {"id": 2, "name": ""}])
    run = project.run()
    assert run.code == 0, run.log
    assert {attempt["turns"][0]["reply"] for attempt in run.attempts} == {"dark", "nothing"}


@pytest.mark.parametrize(
    ("call", "cause"), [('t.send("?", attach="gone.png")', "cannot be read"), ("t.send(42)", "`send` takes text")]
)
def test_a_refusal_ends_the_attempt_even_if_it_is_caught(project, write, call, cause):
    write('await t.send("?")', "try:", f"    await {call}", "except Exception:", "    pass")
    run = project.run()
    assert run.code == 3
    assert cause in run.everything
