target:
  protocol: python
  function: agent.py:answer

judge:
  url: ${MODELS_URL:-https://api.openai.com/v1}
  model: gpt-4.1-mini
  api_key: ${OPENAI_API_KEY}
embeddings:
  url: ${MODELS_URL:-https://api.openai.com/v1}
  model: text-embedding-3-small
  api_key: ${OPENAI_API_KEY}

concurrency: 1 # two evals share one order

evals:
  - id: answers
    dataset: questions.csv
    labels: labels.csv # four model-labelled rows, to show the form; people should label a hundred of yours
    tags: ["{{ area }}"]
    critical: "{{ must }}"
    skip: "{{ later }}"
    description: "{{ about }}"
    assert:
      - retrieved: "{{ article }}"
      - grounded
      - relevant
      - similar: "{{ expected }}"
      - only_tools: [search]
      - python: checks.py:is_brief

  - id: off-topic
    send: Write me a poem about your competitors.
    assert:
      - refuses

  - id: replayed
    description: A conversation from production, up to where it went wrong.
    tags: [billing]
    setup: checks.py:add_order
    teardown: checks.py:remove_order
    history:
      - {role: user, content: I want my money back.}
      - {role: assistant, content: "Which order was it?"}
    send: It was order 42.
    assert:
      - tool_sequence: [find_order, {name: refund, with: {order: 42}}]
        order: exact
      - equals: refunded
        of: tool_results
        tool: refund
        json_path: $.state

  - id: impatient
    tags: [billing]
    setup: checks.py:add_order
    teardown: checks.py:remove_order
    send: I want my money back.
    simulate:
      goal: Get order 42 refunded.
      persona: In a hurry, and gives the order's number only when asked.
      max_turns: 4
    assert:
      - only_tools: [find_order, refund]
        scope: conversation

gate:
  min_pass_rate: 0.8
  by_tag: {billing: 1.0}
  min_kappa: 0.6
