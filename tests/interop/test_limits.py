"""Each stated limit, tried in a process that may use little memory and little processor time."""

import gzip
import io
import itertools
import resource
import zipfile

import pytest

from evalgate.base import limits
from tests.fakes.server import Response
from tests.suites import numbered, one, suite

BACKTRACKING = "(a+)+$"
NEARLY = "a" * 50 + "!"


def caps():
    resource.setrlimit(resource.RLIMIT_DATA, (600 * limits.MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.fixture
def capped(project):
    def run(code, message):
        run = project.process("run", "--retries", 0, preexec_fn=caps)
        assert "Traceback" not in run.log
        assert run.code == code, run.log
        assert message in run.log

    return run


def over(dataset):
    return {"id": "a", "dataset": dataset, "assert": ["succeeded"]}


def test_a_datasets_size(project, agent, capped):
    with project.write("rows.jsonl", b"").open("wb") as file:
        file.truncate(20 * limits.DATASET_BYTES)
    project.config(suite(agent, over("rows.jsonl")))
    capped(2, "limit of 100 MiB")


def test_a_datasets_rows(project, agent, capped):
    project.write("rows.csv", "input\n" + "x\n" * 2 * limits.DATASET_ROWS)
    project.config(suite(agent, over("rows.csv")))
    capped(2, "limit of 200,000 rows")


def test_a_sheets_cells(project, agent, capped):
    project.write("rows.csv", "input" + "," * 9_999 + "\n" + "x\n" * 2000)
    project.config(suite(agent, over("rows.csv")))
    capped(2, "limit of 10,000,000 cells")


def test_repeats(project, agent, capped):
    project.config(suite(agent, repeats=10**9))
    capped(2, "1000")


def test_a_workbooks_unpacked_size(project, agent, capped):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/a.xml", "w") as part,
    ):
        for _ in range(limits.DATASET_BYTES // limits.MIB + 1):
            part.write(bytes(limits.MIB))
    project.write("rows.xlsx", packed.getvalue())
    project.config(suite(agent, over("rows.xlsx")))
    capped(2, "limit of 100 MiB")


def test_a_yaml_files_size(project, capped):
    project.config("#" * (limits.YAML_BYTES + 1))
    capped(2, "limit of 5 MiB")


def test_yaml_aliases(project, capped):
    doubling = (f"x-{level}: &a{level} [*a{level - 1}, *a{level - 1}]" for level in range(1, 40))
    project.config("\n".join(["x-0: &a0 [lol]", *doubling]))
    capped(2, "aliases expand to more than the limit")


@pytest.mark.parametrize("name", ["evalgate.yml", "rows.jsonl"])
def test_nesting_in_a_file(project, agent, capped, name):
    project.config(suite(agent, over("rows.jsonl")))
    project.write(name, '{"input": ' + "[" * 50_000 + "]" * 50_000 + "}")
    capped(2, "limit of 64 levels")


def test_nesting_in_a_reply(project, agent, capped):
    agent.reply = lambda _: Response("[" * 50_000 + "]" * 50_000)
    project.config(suite(agent))
    capped(3, "the reply is not what")


def test_a_replys_size_after_decompression(project, agent, capped):
    bomb = gzip.compress(bytes(3 * limits.REPLY_BYTES), 6)
    agent.reply = lambda _: Response(bomb, headers={"Content-Encoding": "gzip"})
    project.config(suite(agent))
    capped(3, "limit of 32 MiB")


def test_a_stream_without_end(project, agent, capped):
    endless = itertools.repeat(b"x" * 65_536, 20_000)
    agent.reply = lambda _: Response(endless, headers={"Content-Type": "text/event-stream"})
    project.config(suite(agent))
    capped(3, "limit of 32 MiB")


@pytest.mark.parametrize(
    "check",
    [
        {"matches": BACKTRACKING},
        {"contains": "a", "extract": BACKTRACKING},
        {"json_schema": {"properties": {"text": {"pattern": BACKTRACKING}}}},
        {"contains": "a", "json_path": "$" + "..*" * 12 + ".absent"},
    ],
)
def test_an_expressions_time(project, agent, capped, check):
    reply = f'{{"text": "{NEARLY}", "deep": {"[" * 50}{"]" * 50}}}'
    project.config(suite(agent, one(reply, check | {"not": True})))
    capped(3, "limit of 2 s")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for a in input * 99999 %}{% for b in input * 99999 %}{% endfor %}{% endfor %}", "limit of 2 s"),
        ("{{ input * 9999999999 }}", "limit of 10,000,000 characters"),
        ("{{ input | center(9999999999) }}", "cannot be rendered"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
    ],
)
def test_a_templates_time_and_size(project, agent, capped, template, message):
    project.config(suite(agent, numbered(project, 100, send=template)))
    capped(2, message)
