"""An evaluator runs, and is read, as the project defines it."""

import pytest

from tests.foundry.team import CLOUD, DIRECT, only_check

TEXTS = {"properties": {"query": {}, "response": {}}, "required": ["query", "response"]}
ANSWER = [{"query": "Hi", "expected": "Hello there"}]


def definition(metric, *required, data=TEXTS, **more):
    return {"init_parameters": {"required": list(required)}, "data_schema": data, "metrics": {"it": metric}, **more}


@pytest.mark.parametrize(
    ("properties", "check", "code"),
    [
        ({"rouge_recall": 0.57}, {"with": {"recall_threshold": 0.95}}, 1),
        ({"rouge_recall": 0.57}, {"with": {"recall_threshold": 0.95}, "at_least": 0.6}, 1),
        ({"rouge_recall": 0.97}, {"with": {"recall_threshold": 0.95}}, 0),
        ({}, {"with": {"recall_threshold": 0.95}}, 3),
        ({}, {}, 0),
    ],
)
def test_rouges_recall_is_among_the_properties_of_its_one_metric(team, foundry, properties, check, code):
    foundry.score = lambda *_: [{"metric": "rouge", "score": 0.73, "properties": properties}]
    assert team.write({"foundry": "rouge_score"} | check, rows=ANSWER).run().code == code


@pytest.mark.parametrize(("score", "code"), [(1, 0), (5, 1)])
@pytest.mark.parametrize(("own", "given"), [({"threshold": 2}, {}), ({}, {"with": {"threshold": 2}}), ({}, {})])
def test_lower_is_better_whatever_the_service_passes(team, foundry, own, given, score, code):
    metric = {"min_value": 1, "max_value": 5, "desirable_direction": "decrease", **own}
    foundry.customs["hostile"] = definition(metric)
    foundry.score = lambda *_: {"score": score, "passed": score >= 2, "threshold": 2}
    assert team.write({"foundry": "hostile"} | given).run().code == code


@pytest.mark.parametrize(("check", "sent"), [({}, 3), ({"at_least": 4}, 4), ({"with": {"threshold": 2}}, 2)])
def test_a_required_threshold_is_sent(team, foundry, check, sent):
    foundry.customs["kind"] = definition({"min_value": 1, "max_value": 5}, "deployment_name", "threshold")
    assert team.write({"foundry": "kind"} | check).run().code == 0
    assert foundry.runs[0].criteria["kind"]["initialization_parameters"] == {
        "deployment_name": "grader",
        "threshold": sent,
    }


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_code_finds_its_columns_by_name(team, foundry, target):
    code = 'def grade(sample, item): return item["response"] == item.get("ground_truth") or item["sample"]'
    data = {"required": ["item"], "properties": {"item": {"properties": {"response": {}}}}}
    foundry.customs["same"] = definition({"min_value": 0, "max_value": 1}, data=data, type="code", code_text=code)
    checks = {"foundry": "same", "inputs": {"ground_truth": "Own"}}, {"foundry": "f1_score"}
    assert team.write(*checks, rows=ANSWER, target=target).run().code == 0
    [run] = [run for run in foundry.runs if "same" in run.criteria]
    assert run.rows[0].items() >= {"response": "Hi", "ground_truth": "Own", "sample": {"output_text": "Hi"}}.items()
    assert run.criteria["same"]["initialization_parameters"] == {"deployment_name": "grader", "pass_threshold": 0.5}


@pytest.mark.parametrize("name", ["prohibited_actions", "builtin.prohibited_actions"])
@pytest.mark.parametrize(("passed", "code"), [(True, 0), (False, 1)])
def test_a_built_in_evaluator_that_only_the_project_knows(team, foundry, name, passed, code):
    data = {"properties": {"query": {}, "response": {}, "tool_calls": {}}, "required": ["response", "tool_calls"]}
    foundry.customs["builtin.prohibited_actions"] = definition({"type": "boolean"}, data=data)
    foundry.score = lambda *_: {"passed": passed}
    run = team.write({"foundry": name}, target=DIRECT).run()
    [criterion] = foundry.runs[0].criteria.values()
    assert (run.code, criterion["evaluator_name"]) == (code, "builtin.prohibited_actions")
    assert criterion["data_mapping"].keys() == {"query", "response", "tool_calls"}


def test_one_that_nobody_knows_is_refused_before_any_call(team, foundry):
    run = team.write({"foundry": "builtin.charm"}).run()
    assert (run.code, foundry.runs, "no built-in evaluator" in run.log) == (2, [], True)


def test_the_projects_definition_outranks_our_catalog(team, foundry):
    foundry.customs["builtin.coherence"] = definition(
        {"type": "ordinal", "min_value": 0, "max_value": 10}, "deployment_name", levels=["turn"]
    )
    foundry.score = lambda *_: 8
    assert only_check(team.write({"foundry": "coherence", "at_least": 4}).run())["score"] == 8
    each = {"turns": [{"send": "a"}, {"send": "b"}]}
    run = team.write({"foundry": "coherence", "scope": "conversation"}, target=DIRECT, each=each).run()
    assert (run.code, "scores one turn" in run.log) == (2, True)


@pytest.mark.parametrize(("scores", "code"), [({"it": 5, "rude": 1}, 0), ({"it": 5, "rude": 5}, 1), ({"rude": 5}, 3)])
def test_each_metric_is_read_by_its_own_definition(team, foundry, scores, code):
    foundry.customs["both"] = definition({"threshold": 3})
    foundry.customs["both"]["metrics"]["rude"] = {"threshold": 2, "desirable_direction": "decrease"}
    results = [{"name": "both", "metric": name, "score": score, "passed": True} for name, score in scores.items()]
    foundry.reshape = lambda item: item | {"results": results}
    assert team.write({"foundry": "both"}).run().code == code
