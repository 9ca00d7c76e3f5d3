target:
  protocol: openai-chat

evals:
  - id: quotes
    dataset: quotes.csv
    assert:
      - number: "{{ total }}"
        extract: '\$([\d,.]*\d)'

  - id: refund
    critical: true # must pass, whatever the baseline did
    send: I want my money back for order 42.
    assert:
      - called_tool: refund

ignore_paths: [/README.md, /CHANGELOG.md, /LICENSE]

gate:
  mode: regression
