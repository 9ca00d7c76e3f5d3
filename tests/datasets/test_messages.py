"""Rows as Foundry, MLflow and OpenAI's evals write them."""

import pytest

from evalgate.datasets.prompts import prompt_of


def said(role, content):
    return {"role": role, "content": content}


HELLO = [said("user", "hello")]


@pytest.mark.parametrize(
    "row",
    [
        {"query": "hello"},
        {"Question": "hello"},
        {"item": {"query": "hello"}},
        {"input": HELLO, "ideal": ["hello", "hi"]},
        {"messages": HELLO},
        {"query": [said("user", [{"type": "text", "text": "hello"}])]},
        {"conversation": {"messages": HELLO}},
        {"inputs": {"messages": HELLO}, "expectations": {"expected_facts": ["hello"]}},
        {"inputs": {"any_argument": "hello", "unused": None}},
    ],
)
def test_the_message_is_found(run_on, agent, row):
    run = run_on("a.jsonl", [row], **{"assert": [{"equals": "hello"}]})
    assert run.code == 0
    assert agent.messages == ["hello"]
    assert run.results["notes"] == []


def test_a_recorded_conversation_is_replayed_and_what_is_left_out_is_said(run_on, agent):
    recorded = [said("system", "Be brief."), said("user", "one"), said("assistant", "secret"), said("user", "two")]
    run = run_on("a.jsonl", [{"input": recorded, "expected": "two"}], private=True)
    assert run.code == 0
    assert agent.posts[-1].json["messages"] == [*recorded[:2], said("assistant", "one"), recorded[3]]
    assert "a.jsonl, row 1: in column `input`, recorded replies and tool calls are not sent" in run.results["notes"][0]
    assert "secret" not in run.everything


def test_a_list_of_texts_is_one_turn_each():
    assert prompt_of(["one", "two"]).messages == ("one", "two")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([], "no message with `role: user`"),
        ([said("system", "secret")], "no message with `role: user`"),
        ([*HELLO, said("system", "secret")], "message 2 is a system message inside the conversation"),
        ([said("user", [{"type": "input_image", "file_id": "secret"}])], "not text"),
        ([said("user", " ")], "message 1 is empty"),
        ([said("secret", "secret")], "has no `role`"),
        ([1, 2], "tojson"),
        ({}, "is empty"),
        ({"context": "secret", "question": "secret"}, "inputs.question"),
    ],
)
def test_what_cannot_be_sent_is_refused(value, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        prompt_of(value)
    assert "secret" not in str(caught.value)
