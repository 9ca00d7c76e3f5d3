"""A file that cannot be sent is exit 2, before any call."""

import os
import zipfile

import openpyxl
import pytest

from evalgate.base import limits
from tests.fakes.server import Response
from tests.files.samples import DARK, looks_at, over_rows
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
    project.write("a.zip", b"PK\x03\x04")
    project.config(suite(agent, looks_at(["a.png", "a.zip"]), target=target))
    run = project.run()
    assert run.code == 2
    assert cause in run.log
    assert agent.requests == []


@pytest.mark.parametrize("cell", ["", "[]"])
def test_an_attach_that_is_empty_in_every_row_is_refused(project, agent, cell):
    project.config(suite(agent, over_rows(project, [{"image": cell, "shade": "nothing"}])))
    run = project.run()
    assert run.code == 2
    assert "`attach` is empty in every row" in run.log


def write_sheet(project, last_row, drawn=None):
    """`drawn` is the kind of what lies over the cells. openpyxl cannot add a picture without Pillow."""
    book = openpyxl.Workbook()
    for row in (["image", "shade"], ["a.png", "dark"], last_row):
        book.active.append(row)
    book.save(project.folder / "rows.xlsx")
    if not drawn:
        return
    schemas = "http://schemas.openxmlformats.org"
    with zipfile.ZipFile(project.folder / "rows.xlsx", "a") as archive:
        for part, kind, target in [
            ("worksheets/_rels/sheet1", "drawing", "../drawings/drawing1.xml"),
            ("drawings/_rels/drawing1", drawn, "../media/one"),
        ]:
            relation = f'Id="rId1" Type="{schemas}/officeDocument/2006/relationships/{kind}" Target="{target}"'
            xml = f'<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship {relation}/>'
            archive.writestr(f"xl/{part}.xml.rels", f"{xml}</Relationships>")


@pytest.mark.parametrize(
    ("last_row", "drawn", "cause"),
    [
        ([None, "nothing"], "image", "the sheet holds pictures"),
        (["#VALUE!", "nothing"], None, "an error such as #VALUE!"),
        (["#VALUE!"], None, "an error such as #VALUE!"),
    ],
)
def test_a_picture_in_a_sheet_does_not_pass_for_an_empty_cell(project, agent, last_row, drawn, cause):
    write_sheet(project, last_row, drawn)
    project.config(suite(agent, looks_at("{{ image }}", "{{ shade }}", dataset="rows.xlsx")))
    run = project.run()
    assert run.code == 2
    assert "row 3" in run.log
    assert cause in run.log


@pytest.mark.parametrize(("last_row", "drawn"), [([None, "nothing"], "chart"), (["b.png", "light"], "image")])
def test_a_chart_or_a_logo_stands_for_no_file(project, agent, last_row, drawn):
    write_sheet(project, last_row, drawn)
    project.config(suite(agent, looks_at("{{ image }}", "{{ shade }}", dataset="rows.xlsx")))
    run = project.run()
    assert run.code == 0, run.log


ANY_REPLY = {"send": "And now?", "assert": [{"matches": "."}]}
IN_HISTORY = {"history": [{"role": "user", "content": [{"type": "input_image", "image_url": "a.png"}]}], **ANY_REPLY}
IN_FIRST_TURN = {"turns": [{"send": "Look.", "attach": "a.png"}, ANY_REPLY]}
ONLY_TEXTS = {"texts": "{{ messages | map(attribute='content') | list }}", "files": "{{ files }}"}
WHOLE_MESSAGES = {"messages": "{{ messages }}", "files": "{{ files }}"}


def run_on_http(project, serve, body, eval_):
    server = serve(lambda request: Response("dark"))
    project.config(suite(server, {"id": "one", **eval_}, target={"protocol": "http", "body": body}))
    return project.run(), server


@pytest.mark.parametrize(
    ("body", "eval_", "cause"),
    [
        (ONLY_TEXTS, IN_HISTORY, "turn 1 of case `one` follows a message with a file"),
        (ONLY_TEXTS, IN_FIRST_TURN, "turn 2 of case `one` follows a message with a file"),
        ({"image": "{{ files[0].base64 }}"}, IN_FIRST_TURN, "turn 2 of case `one` has no file"),
        ({"image": "{{ files[0].base64 }}"}, ANY_REPLY, "turn 1 of case `one` has no file"),
    ],
)
def test_an_http_body_must_fit_every_turn(project, serve, body, eval_, cause):
    run, server = run_on_http(project, serve, body, eval_)
    assert run.code == 2
    assert cause in run.log
    assert server.requests == []


@pytest.mark.parametrize(
    ("body", "eval_"),
    [
        (WHOLE_MESSAGES, IN_HISTORY),
        (WHOLE_MESSAGES, IN_FIRST_TURN),
        ({"q": "{{ messages[-1].content }}", "image": "{{ files[0].data_url if files else none }}"}, IN_FIRST_TURN),
    ],
)
def test_an_http_body_that_loses_no_file_is_used(project, serve, body, eval_):
    run, _ = run_on_http(project, serve, body, eval_)
    assert run.code == 0, run.log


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
