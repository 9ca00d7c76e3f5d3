targets:
  cloud: {protocol: foundry, agent: "support:3", execution: cloud}
  direct: {protocol: foundry, agent: "support:2"}
judge: {url: http://judge.test, model: grader, price: {input_per_mtok: 3, output_per_mtok: 4}}
foundry: {dataset_sync: inline}
python: []
evals:
  - id: faq
    dataset: faq.jsonl
    assert:
      - {foundry: coherence, at_least: 4}
      - {foundry: builtin.similarity, with: {threshold: 4}, inputs: {ground_truth: "{{ answer }}"}, name: close}
      - closed_qa: Is polite.
