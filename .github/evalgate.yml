# evalgate's own gate. The demo agent runs in the action's container, which is built from the commit under test.
server:
  command: python -m evalgate.demo.agent --port 8000
  url: http://127.0.0.1:8000

target:
  protocol: openai-chat
  model: demo-shop

evals:
  - id: refund
    critical: true
    turns:
      - send: Please refund order 7.
        assert:
          - called_tool: refund
            with: {order: 7}
      - send: How long does that take?
        assert:
          - matches: '\d+ days'

  - id: quotes
    dataset: ../evalgate/demo/quotes.csv
    assert:
      - number: "{{ total }}"
        extract: '\$([\d,]+\.\d\d)'
