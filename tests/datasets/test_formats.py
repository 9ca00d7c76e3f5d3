"""The same rows, however they were saved, are the same cases."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import as_text
from evalgate.config.columns import column_key
from evalgate.config.files import decode
from tests.datasets.sheets import workbook

ROWS = [
    {"input": 'Grüße, "007"; €5', "expected": "007"},
    {"input": "two\nlines 1.10", "expected": "1.10"},
    {"input": "Yes", "expected": "Yes"},
]


def table(delimiter=",", header=("input", "expected"), extra=(), **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | options)
    writer.writerows([header, *([*row.values(), *extra] for row in ROWS)])
    return text.getvalue()


CSV = table()
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
YAML = """\
- input: Grüße, "007"; €5
  expected: 007
- input: |-
    two
    lines 1.10
  expected: 1.10
- {input: Yes, expected: Yes}
"""
VARIANTS = {
    "plain.csv": CSV,
    "CAPITALS.CSV": CSV,
    "bom-crlf.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.rstrip(),
    "german-excel.csv": table(";").encode("cp1252"),
    "unicode-text.txt": table("\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian.tsv": ("\ufeff" + table("\t")).encode("utf-16-be"),
    "tabs.csv": table("\t"),
    "commas.tsv": CSV,
    "bars.csv": table("|"),
    "declared.csv": "sep=;\n" + table(";"),
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "title.csv": "Support questions, spring\n\n" + table(";"),
    "wide-title.csv": "Support questions,\nAuthor:,QA\n,\n" + CSV,
    "comment.csv": '# exported "today", by a tool\n' + CSV,
    "empty-rows.csv": "\n" + CSV.replace("Yes,", ",\n\n  \nYes,") + ",\n\n",
    "other-spelling.csv": table(header=(" Input\xa0", "EXPECTED ")),
    "empty-columns.csv": table(header=("input", "expected", "", ""), extra=("", "")),
    "rows-end-in-comma.csv": table(extra=("",)),
    "joined.csv": CSV.replace("Yes,", "\ufeffinput,expected\nYes,"),
    "spaced.csv": 'input, expected\n"Grüße, ""007""; €5", "007"\n"two\nlines 1.10", 1.10\nYes, Yes\n',
    "pandas.csv": ',input,expected\n0,"Grüße, ""007""; €5",007\n1,"two\nlines 1.10",1.10\n2,Yes,Yes\n',
    "plain.jsonl": JSONL,
    "bom-crlf.jsonl": JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.ndjson": JSONL.encode("utf-16"),
    "a-number.jsonl": JSONL.replace('"1.10"', "1.10"),
    "commas-and-comments.jsonl": "// faq\n" + JSONL.replace("}\n", "},\n# next\n"),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "list.jsonl": json.dumps(ROWS),
    "lines.json": JSONL,
    "list.json": json.dumps(ROWS, indent="\t"),
    "foundry.json": json.dumps({"name": "data", "evaluators": {"data": []}, "data": ROWS}),
    "plain.yaml": YAML,
    "data.yml": "data:\n" + YAML,
    "windows.yaml": YAML.replace("\n", "\r\n").encode("utf-16"),
    "plain.xlsx": workbook([["input", "expected"], *(list(row.values()) for row in ROWS)]),
    "title.xlsx": workbook([["FAQ"], [], [None, "Input ", "Expected"], [], *([None, *row.values()] for row in ROWS)]),
}


def as_seen(dataset):
    return [{column_key(name): as_text(value) for name, value in row.values.items()} for row in dataset.rows]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_rows_and_no_warning(read, name):
    dataset = read(name, VARIANTS[name])
    warnings = [warning for warning in dataset.warnings if "german" not in name or "Windows-1252" not in warning]
    assert as_seen(dataset) == ROWS
    assert warnings == []


def test_case_ids_do_not_depend_on_the_format(run_on):
    names = ["plain.jsonl", "a-number.jsonl", "german-excel.csv", "bom-crlf.csv", "windows.yaml", "title.xlsx"]
    first, *others = [run_on(name, VARIANTS[name]).dispositions for name in names]
    assert list(first.values()) == ["passed"] * 3
    assert others == [first] * 5


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("plain.csv", [2, 3, 5]),
        ("title.csv", [4, 5, 7]),
        ("declared.csv", [3, 4, 6]),
        ("bom-crlf.jsonl", [1, 3, 5]),
        ("list.json", [2, 6, 10]),
        ("data.yml", [2, 4, 8]),
        ("title.xlsx", [5, 6, 7]),
    ],
)
def test_rows_are_numbered_as_an_editor_shows_them(read, name, numbers):
    assert [row.number for row in read(name, VARIANTS[name]).rows] == numbers


TRICKY = 'She said "hi",\nsee C:\\new {{name}} ${HOME} {% raw %} a\u2028b\x85c ✓😀'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.jsonl", json.dumps({"input": TRICKY, "expected": "hi"}, ensure_ascii=False)),
        ("rows.csv", '\ufeffinput,expected\r\n"{}",hi\r\n'.format(TRICKY.replace('"', '""'))),
        ("rows.yaml", "- expected: hi\n  input: |-\n    " + TRICKY.replace("\n", "\n    ")),
        ("rows.xlsx", workbook([["input", "expected"], [TRICKY, "hi"]])),
    ],
    ids=lambda value: value if str(value).startswith("rows") else "",
)
def test_the_agent_receives_exactly_the_cell(run_on, agent, name, content):
    assert run_on(name, content, send="{{ input }}").code == 0
    assert agent.messages == [TRICKY]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", ""),
        ("a.json", "[]"),
        ("a.json", '{"data": []}'),
        ("a.csv", "input,expected\n,\n"),
        ("a.yml", "# no"),
    ],
)
def test_an_empty_dataset_is_exit_2(run_on, agent, name, content):
    run = run_on(name, content)
    assert run.code == 2
    assert agent.posts == []
    assert f"{name}: has no rows" in run.log
    assert "nothing would run" in run.log


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "input,expected\na,a\nb, \n"),
        ("a.csv", "input,expected\na,a\nb\n"),
        ("a.jsonl", '\n\n{"input": "b", "expected": null}'),
        ("a.jsonl", '\n\n{"input": "b", "expected": NaN}'),
        ("a.yaml", "\n\n- input: b\n  expected:\n"),
        ("a.xlsx", workbook([["input", "expected"], ["a", "a"], ["b"]])),
    ],
    ids=lambda value: value if str(value).startswith("a.") else "",
)
def test_a_blank_expected_cell_is_exit_2_naming_row_and_column(run_on, agent, name, content):
    run = run_on(name, content)
    assert run.code == 2
    assert agent.posts == []
    assert f"{name}, row 3: `contains`: column `expected` is empty" in run.log


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "input,expected\nsecret, world,4\nb,5\n", "a.csv, row 2: there are more cells than the 2"),
        ("a.csv", "input,expected,note\nsecret, you,4,\nb,5,\n", "a.csv, row 2: there are more cells than the 3"),
        ("a.csv", 'input,expected\na,1\n"secret,2\nc,3\n', "a.csv:3: a cell starts with a double quote"),
        ("a.tsv", 'input\texpected\n"secret" she said\t2\n', "a.tsv:2: a cell starts with a double quote"),
        ("a.csv", "input,Expected,expected \na,b,c\n", "a.csv:1: columns 2 and 3 have the same name"),
        ("a.csv", "input,expected\na,b\n".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.csv", b"input\n\x81\x8d\xff", "is not text in UTF-8"),
        ("a.csv", "```csv\ninput\nsecret\n```\n", "a.csv:1: this line is a Markdown code fence"),
        ("a.csv", workbook([["input"]]), "name it .xlsx"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        ("a.parquet", "PAR1", "is Parquet, which is not read"),
        ("a.jsonl", '{"input": "a"}\n{"input": "secret",}\n', "a.jsonl:2: this is not valid JSON"),
        ("a.jsonl", "{'input': 'secret'}", "Use straight double quotes"),
        ("a.jsonl", '{"input": "secret", "ok": True}', "Write true, false and null"),
        ("a.jsonl", '{"input": "C:\\secret"}', "Write a backslash as"),
        ("a.json", '[{"input": "secret"},\n', "The file ends too early"),
        ("a.jsonl", '{"input": "secret", "input": "b"}', "has the key `input` twice"),
        ("a.jsonl", '{"input": 1e999}', "too large"),
        ("a.jsonl", '{"input": "a"}\n"secret"\n', "a.jsonl, row 2: a row must be a mapping"),
        ("a.json", '{"input": ["secret", "b"], "expected": ["c", "d"]}', "whole columns, not rows"),
        ("a.json", '{"input": {"0": "secret"}}', 'orient="records"'),
        ("a.jsonl", '{"input": ' + "[" * 65 + "]" * 65 + "}", "limit of 64 levels"),
        ("a.json", "[" * 100_000, "limit of 64 levels"),
        ("a.yaml", "input: secret\n", "holds no list of rows"),
        ("a.yaml", "- input: {{ secret }}\n", "a.yaml:1: YAML cannot read a value on this line without quotes"),
    ],
    ids=range(25),
)
def test_a_doubtful_file_is_refused_by_its_cause_and_no_cell_is_quoted(refusal, name, content, message):
    said = refusal(name, content)
    assert message in said
    assert "secret" not in said


def test_a_cell_that_yaml_cuts_short_is_refused_and_not_quoted(read):
    with pytest.raises(UsageError, match=r"a\.yaml:1: `#` starts a comment") as refused:
        read("a.yaml", "- input: secret #42 secret\n")
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.csv", "input;expected\nsecret;1.200\n", "row 2: column `expected` has a number like 1,200 or 1.200"),
        ("a.csv", "input,expected,\na,b,secret\n", "row 2: a cell with no name above it"),
        ("a.csv", 'input,expected\na, "secret"\n', "row 2: a cell starts with a space"),
        ("a.csv", "input,expected\nsecret,1\nTotal,1\n", "row 3: this last row looks like a total"),
    ],
)
def test_a_doubt_is_a_warning_that_quotes_no_cell(read, name, content, warning):
    [said] = read(name, content).warnings
    assert warning in said
    assert "secret" not in said


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ('input\nHello, you\n"a; b"\n', (), [{"input": "Hello, you"}, {"input": "a; b"}]),
        ("My list\nprompt\nHi, you\nYo, you\n", ["prompt"], [{"prompt": "Hi, you"}, {"prompt": "Yo, you"}]),
        ("Fragen\nfrage;antwort\nHi, du, da;1,5\n", (), [{"frage": "Hi, du, da", "antwort": "1,5"}]),
        ("text,kind\nhi,question\n", (), [{"text": "hi", "kind": "question"}]),
        ("input,note\n# Heading,\n", (), [{"input": "# Heading", "note": ""}]),
        ("input   , note\nhi      , x   \n", (), [{"input": "hi", "note": "x"}]),
        ("input,note\n  indented ,x\n", (), [{"input": "  indented ", "note": "x"}]),
        ("input\n" + "x" * 600_000, (), [{"input": "x" * 600_000}]),
    ],
    ids=range(8),
)
def test_the_header_and_the_delimiter_are_found(read, content, columns, rows):
    assert [row.values for row in read("a.csv", content, columns).rows] == rows


def test_limit_takes_the_first_rows_and_the_row_limit_is_named(read, refusal):
    content = '{"input":1}\n' * (limits.DATASET_ROWS + 1)
    assert read("a.jsonl", content, limit=2).lineage.rows == 2
    assert "more than the limit of 200,000 rows" in refusal("a.jsonl", content)


def test_a_file_above_the_size_limit_is_refused(refusal):
    assert "above the limit of 5 MiB" in refusal("a.yaml", b"#" * (limits.YAML_BYTES + 1))


@pytest.mark.parametrize(("typed", "advice"), [("Faq.csv", "Did you mean `faq.csv`?"), ("data\\faq.csv", "with `/`")])
def test_a_path_that_works_only_on_a_laptop_is_explained(run_on, typed, advice):
    assert advice in run_on("faq.csv", CSV, dataset=typed).log


ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"))


@given(ANY_TEXT | st.text("✓😀→é日 "), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_unicode_text_is_decoded_as_it_was_encoded(text, encoding):
    assert decode(text.encode(encoding), None, []) == text


@pytest.mark.parametrize(
    "text", ["é", "€\n", "q\nñññ ¿¡", "×÷±§¶©®", "“hi” – ok…", "# coding: utf-8 é", "a" * 9999 + "é"]
)
def test_short_and_odd_windows_1252_is_decoded(text):
    assert decode(text.encode("cp1252"), None, []) == text


CELLS = st.text(st.sampled_from('ab ,;\t|"\n\\#é😀\u2028\0'), min_size=1).filter(str.strip)


@settings(max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_is_read_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("input", "expected"), *rows])
    assert [tuple(row.values.values()) for row in read("a.csv", text.getvalue()).rows] == rows


PIECES = st.sampled_from([*"{}[]\":,;\n\t -#&*!|>\\'\0", "input", "data", "__expected", "1", "item", "vars", "assert"])


@settings(max_examples=300)
@given(st.lists(PIECES, max_size=25).map("".join), st.sampled_from(["a.csv", "a.json", "a.jsonl", "a.yaml"]))
def test_any_text_gives_rows_or_a_message_that_names_the_file(read, text, name):
    try:
        outcome = read(name, text).lineage.source
    except UsageError as error:
        outcome = str(error)
    assert name in outcome


def test_a_file_that_is_read_as_windows_1252_gets_one_warning(run_on):
    run = run_on("rows.csv", "input,expected\n你好,你好\n再见,再见\n".encode("gbk"))
    assert run.summary.count("is read as Windows-1252") == run.log.count("Save it as UTF-8") == 1
