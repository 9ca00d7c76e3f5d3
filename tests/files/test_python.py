"""`t.send(text, attach=...)`."""

import pytest

from tests.files.samples import DARK, LIGHT


@pytest.fixture
def write(project, agent):
    def write(*lines, rows=({"name": "c", "image": "c.png"},)):
        project.write("evals/c.png", DARK)
        project.write("evals/rows.jsonl", list(rows))
        head = (
            'from pathlib import Path\nfrom evalgate import case\n\n@case(dataset="rows.jsonl")\nasync def look(t):\n'
        )
        body = "".join(f"    {line}\n" for line in (*lines, "t.succeeded()"))
        project.write("evals/look.eval.py", head + body)
        project.config({"target": {"url": agent.url}})

    return write


@pytest.mark.parametrize(
    "lines",
    [
        ['await t.send("?", attach="c.png")'],
        ['await t.send("?", attach=[t.row["image"]])'],
        ['await t.send("?", attach=Path(__file__).parent / "c.png")'],
        ['name = t.row["name"]', 'await t.send("?", attach=f"{name}.png")'],
        ['for path in ["c.png"]:', '    await t.send("?", attach=path)'],
    ],
)
def test_the_file_is_sent_and_is_part_of_the_digest(project, write, lines):
    write(*lines)
    run = project.run()
    assert run.code == 0, run.log
    [before] = run.attempts
    assert before["turns"][0]["reply"] == "dark"

    project.write("evals/c.png", LIGHT)
    [after] = project.run().attempts
    assert after["turns"][0]["reply"] == "light"
    assert after["case"]["id"] == before["case"]["id"]
    assert after["case"]["digest"] != before["case"]["digest"]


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


def test_a_file_that_the_digest_does_not_cover_is_not_sent(project, agent, write):
    write('await t.send("?", attach="".join(reversed("gnp.c")))', rows=[{"name": "c"}])
    run = project.run()
    assert run.code == 3
    assert "was not known before the run" in run.everything
    assert agent.posts == []
