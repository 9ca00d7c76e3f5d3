import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.checks.likeness import parse_number
from tests.fakes.agent import completion
from tests.suites import one, suite

ORDER = '{"order": {"id": 42, "paid": true, "items": ["Tent", "Stove"]}, "code": "007"}'
SCHEMA = {"type": "object", "required": ["order"], "properties": {"order": {"$ref": "#/$defs/order"}}}
CALLS = [("search", {"q": "tents"}), ("refund", {"order": 42, "card": {"last4": "9917", "ok": True}}), ("search", {})]

# reply, check, whether it passes
TABLE = [
    ("So sorry.", {"contains": "sorry"}, True),
    ("So Sorry.", {"contains": "sorry"}, False),
    ("STRASSE", {"contains": "straße", "ignore_case": True}, True),
    ("a a a", {"contains": "a", "at_most": 2}, False),
    ("a a a", {"contains": "a", "at_least": 3}, True),
    ("red", {"contains_any": ["blue", "red"]}, True),
    ("red", {"contains_any": ["blue", "red"], "at_least": 2}, False),
    ("red", {"contains_all": ["blue", "red"]}, False),
    ("red", {"contains_all": ["blue", "red"], "at_least": 0.5}, True),
    (" 4\n", {"equals": "4 "}, True),
    ("4.0", {"equals": 4}, False),
    ("", {"equals": "4"}, False),
    ("YES", {"equals": "yes", "ignore_case": True}, True),
    ('{"b": 1.0, "a": []}', {"equals": {"a": [], "b": 1}}, True),
    ('{"b": true}', {"equals": {"b": 1}}, False),
    ("one\ntwo", {"matches": "^two"}, False),
    ("Order 42", {"matches": r"order \d+", "ignore_case": True}, True),
    ("1,200", {"number": 1200}, True),
    ("1200.00", {"number": "1,200"}, True),
    ("0.4", {"number": 0.3, "tolerance": 0.1}, True),
    ("9007199254740993", {"number": 9007199254740992}, False),
    ("A: 1\nA: 2\nbye", {"equals": "2", "extract": "A: (.*)"}, True),
    ("a: 2", {"number": 2, "extract": "A: (.*)", "ignore_case": True}, True),
    (ORDER, {"equals": 42, "json_path": "$.order.id"}, True),
    (ORDER, {"equals": "42", "json_path": "order.id"}, True),
    (ORDER, {"equals": True, "json_path": "$.order.paid"}, True),
    (ORDER, {"equals": 7, "json_path": "$.code"}, False),
    (ORDER, {"equals": ["tent", "stove"], "json_path": "$.order.items", "ignore_case": True}, True),
    (f"```json\n{ORDER}\n```", {"number": 42, "extract": "(?s)```json(.*)```", "json_path": "$.order.id"}, True),
    (ORDER, {"json_schema": SCHEMA | {"$defs": {"order": {"required": ["id"]}}}}, True),
    (ORDER, {"json_schema": SCHEMA | {"$defs": {"order": {"required": ["total"]}}}}, False),
    ("prose", {"json_schema": {}}, False),
    ("whole", {"succeeded": True}, True),
    ("cut", {"succeeded": True}, False),
    ("tools", {"called_tool": "refund"}, True),
    ("none", {"called_tool": "refund"}, False),
    ("tools", {"called_tool": "refund", "with": {"card": {"last4": "9917"}}}, True),
    ("tools", {"called_tool": "refund", "with": {"card": {"ok": 1}}}, False),
    ("tools", {"called_tool": "refund", "with": {"order": "43"}}, False),
    ("tools", {"called_tool": "search", "at_most": 1}, False),
    ("tools", {"tool_sequence": ["search", "search"]}, True),
    ("tools", {"tool_sequence": ["refund", "search", "refund"]}, False),
    ("tools", {"max_tool_calls": 3}, True),
    ("tools", {"max_tool_calls": 2}, False),
    ("x", {"max_latency_s": 600}, True),
    ("x", {"max_latency_s": 0}, False),
    ("x", {"max_tokens": 15}, True),
    ("x", {"max_tokens": 14}, False),
    ("x", {"max_cost_usd": 0.00007}, True),
    ("x", {"max_cost_usd": 0.000069}, False),
]
PRICE = {"price": {"input_per_mtok": 2, "output_per_mtok": 10}}


def with_and_without_not(agent, table):
    evals = [
        one(reply, check | {"not": negated}, id=f"{index}-{negated}")
        for index, (reply, check, *_) in enumerate(table)
        for negated in (False, True)
    ]
    return suite(agent, *evals, target=PRICE)


def test_each_check_gives_its_known_answer_and_exactly_one_of_it_and_its_not_passes(project, agent):
    agent.reply = lambda text: completion(
        text, tools=CALLS * (text == "tools"), finish_reason="length" if text == "cut" else "stop"
    )
    project.config(with_and_without_not(agent, TABLE))
    found = project.run().dispositions
    for index, (reply, check, passes) in enumerate(TABLE):
        wanted = ["passed", "behavior_failure"][:: 1 if passes else -1]
        assert [found[f"{index}-False"], found[f"{index}-True"]] == wanted, (reply, check)


def test_a_missed_extract_or_json_path_fails_with_not_too(project, agent):
    table = [
        ("no answer line", {"contains": "x", "extract": "A: (.*)"}),
        ("b", {"contains": "x", "extract": "(a)|b"}),
        (ORDER, {"contains": "x", "json_path": "$.absent"}),
        ("prose", {"json_schema": {}, "json_path": "$.order"}),
        ("1,2", {"number": 12}),
        ("0,120", {"number": 120}),
        ("nan", {"number": 1, "tolerance": 1e9}),
    ]
    project.config(with_and_without_not(agent, table))
    assert set(project.run().dispositions.values()) == {"behavior_failure"}


def test_missing_evidence_is_an_error_with_not_and_with_soft(project, agent):
    agent.reply = lambda text: completion(text, usage=None)
    table = [("x", {"max_tokens": 9}), ("x", {"max_cost_usd": 9}), ("x", {"max_tokens": 9, "soft": True})]
    project.config(with_and_without_not(agent, table))
    run = project.run()
    assert (run.code, set(run.dispositions.values())) == (3, {"infrastructure_failure"})
    assert len(agent.posts) == 6
    assert "did not report its token usage" in run.summary


def test_scope_conversation_sees_every_turn(project, agent):
    turns = [{"send": "a", "assert": [{"contains_all": ["a", "b"], "scope": "conversation"}]}, {"send": "b"}]
    closing = [{"contains": "a"}, {"max_tokens": 29, "scope": "conversation"}]
    project.config(suite(agent, {"id": "two", "turns": turns, "assert": closing}))
    checks = project.run().attempts[0]["checks"]
    assert [(check["turn"], check["passed"]) for check in checks] == [(0, True), (1, False), (1, False)]


def test_no_argument_value_reaches_the_comment_or_a_jobs_log(project, agent):
    agent.reply = lambda text: completion("done", tools=CALLS)
    project.config(suite(agent, one("x", {"called_tool": "refund", "with": {"order": 42, "card": {"last4": "wxyz"}}})))
    run = project.run(env={"CI": "true"})
    assert "refund(order, card)" in run.summary
    assert "with another `card`" in run.summary
    assert not any(value in run.summary + run.log for value in ("tents", "wxyz"))


def test_a_schema_may_stand_in_a_file(project, agent):
    project.write("order.json", {"required": ["total"]})
    project.config(suite(agent, one(ORDER, {"json_schema": "order.json"})))
    assert "'total' is a required property" in project.run().summary


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"contains": ""}, "expected value is empty"),
        ({"equals": None}, "expected value is empty"),
        ({"contains_any": []}, "list is empty"),
        ({"contains_all": ["a", " "]}, "empty item"),
        ({"matches": "(a"}, "not a valid regular expression"),
        ({"contains": "a", "extract": "["}, "not a valid regular expression"),
        ({"contains": "a", "json_path": "$[?"}, "not a JSONPath"),
        ({"number": "four"}, "`four` is not a number"),
        ({"json_schema": {"type": "thing"}}, "schema is not valid"),
        ({"json_schema": {"$ref": "http://127.0.0.1:9/schema"}}, "none is fetched"),
        ({"contains": "a", "equals": "a"}, "share one assertion"),
        ({"soft": True}, "names no check"),
        ({"contains": "a", "tolerance": 1}, "`tolerance` means nothing for `contains`"),
        ({"contains": "a", "at_least": 0}, "cannot fail"),
        ({"contains_all": ["a"], "at_least": 2}, "nothing can pass"),
        ({"max_cost_usd": 1}, "has no `price`"),
        ({"closed_qa": "Is kind."}, "needs a judge"),
        ({"contains": "{{ nothing }}"}, "nothing"),
        ({"contains": "{{ ''.__class__ }}"}, "unsafe"),
    ],
)
def test_a_check_that_cannot_work_is_refused_before_any_call(project, agent, check, message):
    project.config(suite(agent, one("x", check)))
    run = project.run()
    assert (run.code, agent.requests) == (2, [])
    assert "evalgate.yml:1: " in run.log
    assert message in run.log


def test_a_tool_check_needs_a_target_that_reports_tools(project, agent):
    project.config(suite(agent, one("x", {"called_tool": "a", "not": True}), target={"protocol": "http"}))
    run = project.run()
    assert run.code == 2
    assert "does not report tool calls" in run.log


@given(st.integers(), st.integers(0, 99))
def test_thousands_separators_change_no_number(whole, cents):
    assert parse_number(f"{whole:,}.{cents:02}") == parse_number(f" {whole}.{cents:02} ") is not None
