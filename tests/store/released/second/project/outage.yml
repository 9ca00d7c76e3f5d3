target: {url: http://agent.test, model: shop}
judge: {url: http://judge.test, model: grader, price: {input_per_mtok: 3, output_per_mtok: 4}}
concurrency: 1
retries: 0
python: [judged/*.eval.py]
evals:
  - id: passes
    send: YAML passes
    assert:
      - closed_qa: Is polite.
      - closed_qa: Is brief.
  - id: fails
    send: YAML fails
    assert:
      - closed_qa: Is brief.
      - closed_qa: Is rude.
  - id: banned
    send: YAML banned
    assert:
      - {closed_qa: Is polite., not: true}
      - closed_qa: Is brief.
  - id: soft
    turns:
      - send: YAML soft
        assert:
          - closed_qa: Is brief.
          - {closed_qa: Is rude., soft: true}
      - send: YAML soft again
    assert:
      - closed_qa: Is polite.
      - {closed_qa: Is rude., not: true}
