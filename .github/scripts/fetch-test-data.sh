#!/usr/bin/env bash
# usage: fetch-test-data.sh FOLDER
# Fetches the interop tests' public data (all MIT) from its sources, for EVALGATE_SHARED=FOLDER.
set -euo pipefail
data=$1/data

fetch() {
  curl --fail --silent --show-error --retry 3 --create-dirs --output "$data/$1" "https://raw.githubusercontent.com/$2"
}

gsm8k=openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c
fetch gsm8k_example_model_solutions.jsonl $gsm8k/grade_school_math/data/example_model_solutions.jsonl

agentops=Azure/agentops/9881f5a8ec260f991cd14ed3d70231fa847a258b
fetch formats/agentops_rag.jsonl $agentops/scripts/e2e_data/rag.jsonl
fetch formats/agentops_smoke.jsonl $agentops/src/agentops/templates/smoke.jsonl
fetch formats/agentops_tools.jsonl $agentops/scripts/e2e_data/tools.jsonl

agent_evals=microsoft/ai-agent-evals/13efb6de5004e4186686148673fba72bc091cdc3/samples/data
for name in dataset dataset-data-mapping dataset-openai-graders dataset-tiny; do
  fetch "formats/aiagentevals_$name.json" "$agent_evals/$name.json"
done

foundry=Azure-Samples/azureai-samples/5a62b26f1b1fe78d4708d7c543ada2f98dfa8c2e/scenarios/evaluate
metrics=$foundry/Supported_Evaluation_Metrics
targets=$foundry/Supported_Evaluation_Targets
fetch formats/foundry_agent_evaluation_data.jsonl $metrics/Agent_Evaluation/evaluation_data.jsonl
fetch formats/foundry_conversation_data.jsonl $foundry/evaluate_with_various_inputs/conversation_data.jsonl
fetch formats/foundry_evaluate_test_data.jsonl $targets/Evaluate_On_Cloud/evaluate_test_data.jsonl
fetch formats/foundry_quality_data.jsonl $metrics/AI_Judge_Evaluators_Quality/data.jsonl
