import asyncio
import json

import pytest
from google.adk.evaluation.agent_evaluator import AgentEvaluator


@pytest.mark.parametrize("question", ["refund", "track"])
def test_agent(question, tmp_path):
    turn = {"user_content": {"parts": [{"text": question}]}, "final_response": {"parts": [{"text": "right"}]}}
    path = tmp_path / "shop.test.json"
    path.write_text(json.dumps({"eval_set_id": "shop", "eval_cases": [{"eval_id": question, "conversation": [turn]}]}))
    (tmp_path / "test_config.json").write_text(json.dumps({"criteria": {"response_match_score": 0.8}}))
    asyncio.run(AgentEvaluator.evaluate("shop_agent.agent", str(path), num_runs=1))
