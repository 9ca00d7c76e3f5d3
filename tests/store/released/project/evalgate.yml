targets:
  chat:
    url: http://agent.test
    model: shop
    api_key: ${SHOP_KEY}
    system: Be brief.
    price: {input_per_mtok: 1, output_per_mtok: 2}
  plain:
    protocol: http
    url: http://agent.test/plain
    body: {messages: "{{ messages }}", user: "{{ row.user }}"}
    reply: choices[0].message.content
judge: {url: http://judge.test, model: grader, price: {input_per_mtok: 3, output_per_mtok: 4}}
concurrency: 1
gate:
  min_pass_rate: 0.5
  thresholds: {tone: ">=0.5"}
evals:
  - id: text
    target: chat
    critical: true
    send: "Order 42 costs 1,200.50"
    assert:
      - succeeded
      - {contains: ORDER, ignore_case: true, at_least: 1, at_most: 2}
      - contains_any: [costs, is]
      - {contains_all: [Order, costs, never], at_least: 0.5}
      - {matches: '\d+', name: digits}
      - {number: 1200.5, extract: 'costs (\S+)', tolerance: 0.01}
      - {equals: sorry, not: true}
      - max_tool_calls: 0
      - max_latency_s: 60
      - max_tokens: 100
      - {max_cost_usd: 0.000001, soft: true}
      - factuality: It costs 1,200.50
      - closed_qa: Names a price.
      - {judge: How formal is it?, choices: {formal: 1, slang: 0}, name: tone}
  - id: turns
    target: chat
    turns:
      - send: Refund order 42
        tool_results: {refund: {ok: true}}
        assert:
          - {called_tool: refund, with: {order: 42}}
      - send: '{"order": {"id": 42}}'
    assert:
      - {json_schema: {type: object, required: [id]}, json_path: order}
      - {tool_sequence: [refund], scope: conversation}
  - id: sheet
    dataset: rows.csv
    assert:
      - contains: "{{ expected_answer }}"
  - id: chats
    target: chat
    dataset: chats.jsonl
    repeats: 2
    assert:
      - equals: "{{ expected }}"
  - {id: later, target: chat, skip: Not built yet., send: Hi, assert: [{contains: Hi}]}
