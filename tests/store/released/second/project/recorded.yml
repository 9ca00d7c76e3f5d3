target: {protocol: recorded}
judge: {url: http://judge.test, model: grader}
concurrency: 1
python: []
evals:
  - id: logged
    dataset: logged.jsonl
    assert:
      - equals: "{{ expected }}"
      - closed_qa: Is polite.
