evals:
  - {id: prompts, promptfoo: prompts/promptfooconfig.yaml}
gate: {mode: regression}
