target:
  protocol: openai-chat

evals:
  - id: price
    send: What do 2 tents cost?
    assert:
      - contains: $500
