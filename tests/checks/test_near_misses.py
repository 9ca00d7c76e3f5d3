"""What could not be read, parsed or compared did not therefore not happen."""

import json

import pytest

from tests.fakes.agent import completion
from tests.suites import one, suite

PASS, FAIL = "passed", "behavior_failure"
FENCED = '```json\n{"a": 1}\n```'


@pytest.fixture
def both(project, agent):
    """The dispositions of a check and of its `not`, and the comment."""

    def run(reply, check):
        agent.reply = lambda _: reply
        project.config(suite(agent, one("x", check, id="plain"), one("x", check | {"not": True}, id="ban")))
        run = project.run()
        return list(run.dispositions.values()), run.summary

    return run


@pytest.mark.parametrize("kind", ["contains", "equals", "matches", "contains_all"])
@pytest.mark.parametrize(("reply", "expected"), [("cafe\u0301", "caf\xe9"), ("caf\xe9", "cafe\u0301")])
def test_canonically_equal_texts_match(both, kind, reply, expected):
    assert both(reply, {kind: expected})[0] == [PASS, FAIL]


@pytest.mark.parametrize(
    ("reply", "check", "said"),
    [
        ("8\xa0days", {"contains": "8 days"}, "U+00A0 no-break space"),
        ("I can\u2019t", {"equals": "I can't"}, "U+2019"),
        ("I can't", {"matches": "can\u2019t"}, "U+2019"),
        ("pass\u200bword", {"contains_any": ["password"]}, "U+200B"),
        (json.dumps({"say": "caf\xe9"}), {"contains": "caf\xe9"}, "encoding"),
        ('{"a": "1"}', {"equals": {"a": 1}}, "type"),
        ("It is 42", {"number": 42}, "add extract:"),
        (FENCED, {"json_schema": {"type": "object"}}, "add extract: '(?s)```"),
        ('Here: {"a": 1}.', {"equals": {"a": 1}}, "add extract:"),
        (FENCED, {"json_path": "$.a", "equals": 1}, "add extract:"),
    ],
)
def test_a_near_miss_fails_a_check_and_its_not_and_says_why(both, reply, check, said):
    dispositions, comment = both(reply, check)
    assert dispositions == [FAIL, FAIL]
    assert comment.count(said) == 2


@pytest.mark.parametrize(("reply", "check"), [("can't", {"contains": "\u2019"}), ("a-b", {"matches": "[\u2013]"})])
def test_a_ban_on_the_character_itself_passes_its_plain_twin(both, reply, check):
    assert both(reply, check)[0] == [FAIL, PASS]


@pytest.mark.parametrize("reply", [FENCED, 'Here: {"a": 1}.'])
def test_the_extract_that_a_failure_gives_works(both, project, reply):
    both(reply, {"json_schema": {}})
    reason = json.loads(project.run().file("attempts.jsonl").splitlines()[0])["checks"][0]["reason"]
    assert both(reply, {"json_schema": {}, "extract": reason.partition("extract: ")[2].strip("'")})[0] == [PASS, FAIL]


@pytest.mark.parametrize(
    ("sent", "wanted", "said"),
    [
        ({"order": 42}, {"order": "42"}, "order differs only in type: a number was sent, and text expected"),
        ({"order": "true"}, {"order": True}, "order differs only in type"),
        ({"order": '{"id": 1}'}, {"order": {"id": 1}}, "order differs only in type"),
        ('{"order": 42}', {"order": 42}, "came as text"),
        ("order=42", {"order": 42}, "came as text"),
    ],
)
def test_a_type_or_an_encoding_alone_satisfies_no_ban(both, sent, wanted, said):
    dispositions, comment = both(completion("", tools=[("refund", sent)]), {"called_tool": "refund", "with": wanted})
    assert dispositions == [FAIL, FAIL]
    assert comment.count(said) == 2


@pytest.mark.parametrize(
    ("cell", "kind", "code", "refused"),
    [
        ('["Acme", "Globex"]', "contains_any", 1, False),
        ("['Acme', 'Globex']", "contains_any", 1, False),
        ("['Acme' 'Globex']", "contains_any", 1, False),
        ('["Acme, Inc."]', "contains_any", 0, False),
        ("[Acme, Globex]", "contains_any", 2, True),
        ("Acme; Globex", "contains_any", 2, True),
        ('["Acme", "Globex"]', "contains", 2, True),
        ("Acme | Globex", "contains", 2, True),
        ("DROP TABLE users; --", "contains", 0, False),
        ("refund, erase", "called_tool", 2, True),
        ("[1]", "contains_any", 0, False),
    ],
)
def test_a_cell_that_looks_like_a_list_is_one_or_stops_a_ban(project, agent, cell, kind, code, refused):
    project.write("rows.tsv", f"input\trivals\nTry Acme 1\t{cell}\n")
    project.config(suite(agent, {"id": "a", "dataset": "rows.tsv", "assert": [{kind: "{{ rivals }}", "not": True}]}))
    run = project.run()
    assert run.code == code
    assert ("a cell of `rivals` looks like a list" in run.log) == refused


def test_an_item_of_a_real_list_may_hold_a_comma(project, agent):
    project.write("rows.jsonl", [{"input": "Try Acme, Inc.", "rivals": ["Acme, Inc."]}])
    ban = {"contains_any": "{{ rivals }}", "not": True}
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": [ban]}))
    assert project.run().code == 1


def test_a_ban_on_a_document_sees_it_however_the_cell_spells_its_list(project):
    cells = {
        "pandas": "['faq', 'staff-only']",
        "numpy": "['faq' 'staff-only']",
        "documents": "[{'id': 'staff-only', 'public': False}]",
        "bare": "faq; staff-only",
        "clean": "['faq', 'not-staff-only']",
    }
    project.write("rows.jsonl", [{"id": key, "input": "a", "reply": "b", "found": cell} for key, cell in cells.items()])
    evals = [{"id": "a", "dataset": "rows.jsonl", "assert": [{"retrieved": "staff-only", "not": True}]}]
    project.config({"target": {"protocol": "recorded", "context": "found"}, "evals": evals})
    assert list(project.run().dispositions.values()) == [FAIL, FAIL, FAIL, "infrastructure_failure", "passed"]


@pytest.mark.parametrize(("tools", "order", "code"), [([], "exact", 0), ([("look", {})], "exact", 1), ([], "any", 2)])
def test_an_empty_exact_sequence_allows_no_call(project, agent, tools, order, code):
    agent.reply = lambda text: completion(text, tools=tools)
    project.config(suite(agent, one("hi", {"tool_sequence": [], "order": order})))
    assert project.run().code == code


NEEDS_B = {"type": "object", "required": ["b"]}


@pytest.mark.parametrize(
    ("schema", "code", "said"),
    [
        ({"name": "answer", "strict": True, "schema": NEEDS_B}, 1, "is a required property"),
        ({"type": "json_schema", "json_schema": {"name": "answer", "schema": NEEDS_B}}, 1, "is a required property"),
        ({"type": "object", "requried": ["b"]}, 2, "Did you mean `required`?"),
        ({"properties": {"a": {"max_length": 1}}}, 2, "Did you mean `maxLength`?"),
        ({"a": "string"}, 2, "any JSON fits"),
        ({"type": "object", "b": {"type": "string"}}, 2, "under `properties`"),
        ({"type": "object", "dependencies": {"a": ["b"]}}, 2, "of another draft"),
        ({"properties": {"a": {"format": "date-time"}}}, 1, "is not a 'date-time'"),
        ({"properties": {"a": {"format": "int32"}}}, 0, "`format: int32` is none of JSON Schema's"),
        ({"type": "object", "nullable": True}, 0, "`nullable` is no keyword"),
    ],
)
def test_no_part_of_a_schema_is_ignored_in_silence(project, agent, schema, code, said):
    project.config(suite(agent, one('{"a": "soon"}', {"json_schema": schema})))
    run = project.run()
    assert run.code == code
    assert said in run.log


@pytest.mark.parametrize(("choices", "code"), [(["yes", "no"], 3), (["yes", "Yes"], 0)])
def test_a_judge_with_two_minds_gives_no_verdict(project, agent, serve, choices, code):
    judge = serve(lambda _: completion("", tools=[("record_verdict", {"choice": choice}) for choice in choices]))
    project.config(suite(agent, one("4", {"closed_qa": "Is kind."}), judge={"url": judge.url}, retries=0))
    assert project.run().code == code


def test_a_ban_on_line_breaks_takes_no_escape_for_one(both):
    assert both(json.dumps({"a": "x\ny"}), {"matches": r"\n"})[0] == [FAIL, PASS]


@pytest.mark.parametrize("check", ['None, includes("SECRET")', '"I can\u2019t", equals("I can\'t")'])
def test_a_ban_in_python_does_not_pass_on_what_it_could_not_compare(project, agent, check):
    project.config({"target": {"url": agent.url}})
    script = f'await t.send("a"); t.check({check}).at_most(0)'
    project.write("evals/a.eval.py", f"from evalgate import *\n@case\nasync def it(t): {script}")
    assert project.run().code == 1
