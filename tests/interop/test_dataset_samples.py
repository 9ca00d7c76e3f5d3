"""Datasets that other tools publish as samples, run as they are."""

import json

import pytest

from tests.interop.parts import shared

SAMPLES = [
    "agentops_rag.jsonl",
    "agentops_smoke.jsonl",
    "agentops_tools.jsonl",
    "aiagentevals_dataset.json",
    "aiagentevals_dataset-openai-graders.json",
    "aiagentevals_dataset-tiny.json",
    "foundry_agent_evaluation_data.jsonl",
    "foundry_conversation_data.jsonl",
    "foundry_evaluate_test_data.jsonl",
    "foundry_quality_data.jsonl",
]


def user_texts(row):
    asked = row.get("input") or row.get("query") or row["conversation"]["messages"]
    if isinstance(asked, str):
        return [asked]
    contents = [message["content"] for message in asked if message["role"] == "user"]
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_row_is_a_case_and_every_user_message_arrives(project, agent, name):
    path = shared(f"data/formats/{name}")
    text = path.read_text("utf-8-sig")
    rows = (
        json.loads(text)["data"] if path.suffix == ".json" else [json.loads(x) for x in text.split("\n") if x.strip()]
    )
    each = {"id": "sample", "dataset": str(path), "assert": [{"matches": "."}]}
    project.config({"target": {"url": agent.url}, "evals": [each]})
    run = project.run()
    assert (run.code, run.results["counts"]["passed"]) == (0, len(rows))
    assert sorted(agent.messages) == sorted(text for row in rows for text in user_texts(row))
