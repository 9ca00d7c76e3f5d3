"""ADK's eval sets as datasets. tests/interop/test_frameworks.py reads one that ADK itself wrote."""

import pytest

from tests.fakes.agent import completion
from tests.suites import suite


def said(text):
    return {"parts": [{"text": text}]}


REFUND = {"name": "refund", "args": {"order": 42}}
EVENTS = {"invocationEvents": [{"author": "shop", "content": {"parts": [{"functionCall": REFUND}]}}]}
CHECKS = [{"equals": "{{ expected }}"}, {"tool_sequence": "{{ expected_tools }}", "order": "exact"}]


@pytest.fixture
def run(project, agent):
    def run_set(*cases):
        project.write("shop.evalset.json", {"eval_set_id": "shop", "eval_cases": list(cases)})
        project.config(suite(agent, {"id": "shop", "dataset": "shop.evalset.json", "assert": CHECKS}, concurrency=1))
        return project.run()

    return run_set


def test_conversations_are_sent_and_held_against_their_replies_and_calls(run, agent):
    agent.reply = lambda text: completion(text, tools=[("refund", {"order": 42})] if text == "refund" else [])
    greeting = {"user_content": said("hi"), "final_response": said("hi")}
    refund = {"userContent": said("refund"), "finalResponse": said("refund")}
    result = run(
        {"eval_id": "no-call", "conversation": [greeting]},
        {"evalId": "two-turns", "conversation": [greeting, refund | {"intermediateData": EVENTS}]},
        {"eval_id": "missed", "conversation": [greeting | {"intermediate_data": {"tool_uses": [REFUND]}}]},
    )
    assert result.dispositions == {
        "shop/no-call": "passed",
        "shop/two-turns": "passed",
        "shop/missed": "behavior_failure",
    }
    assert agent.messages == ["hi", "hi", "refund", "hi"]


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ({"conversation_scenario": {"starting_prompt": "hi"}}, "`simulate`"),
        ({"conversation": [{"user_content": {"parts": [{"inline_data": {}}]}}]}, "only text is sent"),
        ({"conversation": []}, "`user_content`"),
    ],
)
def test_a_case_that_cannot_be_sent_is_refused(run, case, advice):
    result = run({"eval_id": "a"} | case)
    assert result.code == 2
    assert advice in result.log
