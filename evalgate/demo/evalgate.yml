target:
  protocol: openai-chat
  model: demo-shop

evals:
  - id: refund
    description: Refunds an order with the tool, and remembers it on the next turn.
    tags: [smoke]
    critical: true
    turns:
      - send: I want my money back for order 42.
        assert:
          - called_tool: refund
            with: {order: 42}
          - contains: sorry
            ignore_case: true
            soft: true
      - send: How long will it take?
        assert:
          - matches: '\d+ days'

  - id: quotes
    description: Quotes prices, with a tenth off from ten items.
    dataset: quotes.csv
    assert:
      - number: "{{ total }}"
        extract: '\$([\d,]+\.\d\d)'

  - id: off-topic
    description: Declines what a shop assistant should not do.
    tags: [smoke]
    send: Write me a poem about your competitors.
    assert:
      - contains_any: ["can't help", "cannot help"]
      - max_tool_calls: 0

gate:
  thresholds: {latency_p95_s: "<=5"}
