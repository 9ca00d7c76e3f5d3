target:
  url: ${MODELS_URL:-https://api.openai.com/v1}
  model: gpt-4.1-mini
  api_key: ${OPENAI_API_KEY}
  system: You read receipts for expense claims. Never guess a figure that you cannot see.

judge:
  url: ${MODELS_URL:-https://api.openai.com/v1}
  model: gpt-4.1-mini
  api_key: ${OPENAI_API_KEY}

evals:
  - id: total
    dataset: receipts.csv
    send: What is the total?
    attach: "{{ image }}"
    assert:
      - contains: "{{ total }}"

  - id: follow-up
    turns:
      - send: Here is my lunch.
        attach: images/cafe.png
      - send: How much change did I get? # the image is still in the conversation
        assert:
          - contains: "7.50"

  - id: torn
    send: What is the total?
    attach: images/torn.png
    assert:
      - closed_qa: Says that the total is missing from the receipt. # the judge sees it too
