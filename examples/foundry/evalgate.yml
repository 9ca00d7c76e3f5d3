foundry:
  endpoint: ${AZURE_AI_FOUNDRY_PROJECT_ENDPOINT}
  judge_deployment: grader

target:
  protocol: foundry
  agent: support # the workflow names the pull request's version
  execution: cloud

evals:
  - id: quality
    dataset: questions.jsonl
    assert:
      - foundry: coherence
        at_least: 4
      - foundry: similarity
        at_least: 3
