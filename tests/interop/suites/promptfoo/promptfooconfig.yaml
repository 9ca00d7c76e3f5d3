prompts: ["{{ question }}"]
providers:
  - id: openai:chat:scripted
    config: {apiBaseUrl: "{{ env.MODEL_URL }}", apiKey: unused, maxRetries: 0}
tests:
  - {description: refund, vars: {question: refund}}
  - {description: track, vars: {question: track}}
defaultTest:
  assert: [{type: javascript, value: output === "right"}]
