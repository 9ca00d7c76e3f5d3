target:
  protocol: openai-chat

evals:
  - id: refund
    send: I want my money back for order 42.
    assert:
      - called_tool: refund
        with: {order: 42}
