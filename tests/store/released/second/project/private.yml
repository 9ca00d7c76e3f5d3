target: {url: http://agent.test, model: shop}
judge: {url: http://judge.test, model: grader}
concurrency: 1
report: {private: true}
python: []
evals:
  - id: negated
    send: Good morning
    assert:
      - {closed_qa: Is rude., not: true, name: civil}
  - id: orders
    dataset: orders.jsonl
    assert:
      - contains: "{{ expected }}"
