target: {url: http://agent.test, model: shop, api_key: "${SHOP_KEY}"}
judge: {url: http://judge.test, model: grader, price: {input_per_mtok: 3, output_per_mtok: 4}}
concurrency: 1
gate:
  mode: regression
  thresholds: {civil: ">=0.9"}
evals:
  - id: negated
    send: Good morning
    assert:
      - {closed_qa: Is rude., not: true, name: civil}
      - {closed_qa: Is polite., not: true, soft: true, name: blunt}
  - id: orders
    dataset: orders.jsonl
    assert:
      - contains: "{{ expected }}"
      - {contains: secret, not: true}
