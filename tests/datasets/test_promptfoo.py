import csv
import io
import json

import pytest


def sheet(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


CELLS = [  # each with a reply that passes and one that fails
    ("Paris", "Paris", "It is Paris"),
    ("python", "python", "ruby"),
    ("equals: 007", "007", "7"),
    ("contains: Paris", "In Paris.", "in paris"),
    ("not-contains:Paris", "Rome", "Paris"),
    ("icontains: PARIS", "paris", "rome"),
    ("contains-any: a1, b2", "b2", "c3"),
    ('contains-all: "1,200", b2', "b2 1,200", "b2 200 1"),
    ("icontains-all: A1,B2", "a1 b2", "a1"),
    ("regex: ^\\d+:\\d+$", "1:2", "x"),
    ("starts-with: a.b", "a.b!", "axb a.b"),
    ("is-json", "[1]", "[1"),
    ('is-json: {"required": ["a"]}', '{"a": 1}', '{"b": 1}'),
]


def test_each_cell_is_one_check(run_on):
    rows = [(f"{index}-{end}", each[end], each[0]) for index, each in enumerate(CELLS) for end in (1, 2)]
    run = run_on("a.csv", sheet(("id", "say", "__expected"), *rows), send="{{ say }}", **{"assert": []})
    wanted = {f"faq/{row[0]}": "passed" if row[0].endswith("1") else "behavior_failure" for row in rows}
    assert run.dispositions == wanted
    assert run.results["notes"] == []


def definitions(row):
    return [each.model_dump(exclude_defaults=True, by_alias=True) for each in row.assertions]


def test_several_columns_thresholds_and_metrics(read):
    header = ("q", "__expected1", "__expected2", "__expected3", "__expected4", "__metric", "__description")
    row = ("hi", "latency(1500)", "", "llm-rubric(0.8): Is kind", "cost(0.01)", "tone", "a note")
    assert definitions(read("a.csv", sheet(header, row)).rows[0]) == [
        {"max_latency_s": 1.5, "name": "tone"},
        {"closed_qa": "Is kind", "at_least": 0.8, "name": "tone"},
        {"max_cost_usd": 0.01, "name": "tone"},
    ]


def test_tests_in_yaml(read):
    text = "tests:\n- vars: {body: Yes}\n  assert:\n  - {type: not-icontains, value: 007, weight: 0}\n"
    [row] = read("a.yaml", text).rows
    assert row.values["body"] == "Yes"
    assert definitions(row) == [{"contains": "007", "ignore_case": True, "not": True, "soft": True}]


def test_every_type_that_evalgate_lacks_is_named_before_any_call(run_on, agent):
    cells = ["similar(0.8):secret", "javascript: secret", "not-is-refusal", "file://secret.py", "contains-json"]
    run = run_on("a.csv", sheet(("input", "__expected"), *(("hi", cell) for cell in cells)), **{"assert": []})
    assert run.code == 2
    assert agent.posts == []
    for number, kind in enumerate(["similar", "javascript", "is-refusal", "file", "contains-json"], 2):
        assert f"row {number}: column `__expected` has the assertion type `{kind}`, which evalgate lacks" in run.log
    assert "secret" not in run.everything


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("__expected", "contains:", "`contains` needs a value"),
        ("__expected", "regex: (secret", "needs a regular expression"),
        ("__expected", "latency: secret", "needs a limit in milliseconds"),
        ("__expected", "not-contains: {{ input }}", "data is never rendered"),
        ("__prefix", "secret", "`__prefix` is not supported"),
        ("__providerOutput", "secret", "protocol: recorded"),
    ],
)
def test_what_would_be_misread_is_refused(refusal, column, cell, cause):
    said = refusal("a.csv", sheet(("input", column), ("hi", cell)))
    assert cause in said
    assert "secret" not in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- vars: {a: [x, y]}", "expands to several tests"),
        ("- vars: {a: 'file://x.txt'}", "names a file"),
        ("- {input: a, assert: [{type: equals, value: b, transform: c}]}", "has `transform`"),
        ("- {input: a, assert: [{contains: b}]}", "takes promptfoo's `type` and `value`"),
        ("defaultTest: {assert: [{type: is-json}]}\ntests: [{vars: {a: b}}]", "`defaultTest` is not read"),
    ],
)
def test_no_part_of_a_yaml_test_is_ignored(refusal, text, cause):
    assert cause in refusal("a.yaml", text)


def test_a_mistyped_type_is_an_equals_with_a_warning(read):
    dataset = read("a.csv", sheet(("input", "__expected"), ("hi", "contain: secret")))
    assert definitions(dataset.rows[0]) == [{"equals": "contain: secret"}]
    assert dataset.warnings[0].endswith("so the reply must equal it. Did you mean `contains`?")
    assert "secret" not in dataset.warnings[0]


@pytest.mark.parametrize(
    ("top", "in_test", "name"),
    [
        ({"scenarios": [{"tests": []}]}, {}, "`scenarios`"),
        ({"prompts": ["Be brief: {{input}}"]}, {}, "`prompts`"),
        ({}, {"providerOutput": "4"}, "`providerOutput`"),
        ({}, {"provider": "echo"}, "`provider`"),
        ({}, {"assert": [{"type": "not-contains", "value": "{{ x }}"}]}, "`{{ x }}`"),
    ],
)
def test_what_is_not_read_is_named(run_on, top, in_test, name):
    test = {"vars": {"input": "4", "expected": "4"}} | in_test
    assert name in run_on("tests.yaml", json.dumps({"tests": [test]} | top)).summary
