target:
  protocol: openai-chat

evals:
  - id: quotes
    dataset: quotes.csv
    assert:
      - number: "{{ total }}"
        extract: '\$([\d,.]*\d)'

# For each shard, so the agent gets four times as many requests at once.
concurrency: 4
