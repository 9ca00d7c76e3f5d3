# No `url` here: the workflow finds the pull request's preview, and on a laptop you pass `--url`.
target:
  protocol: openai-chat
  # model: support-bot
  # headers: {Authorization: "Bearer ${AGENT_TOKEN}"}
  # allowed_hosts: ["my-app-*-my-team.vercel.app"]   # the discovered previews that may get that token

evals:
  - id: arithmetic
    tags: [smoke]
    send: What is 17 + 25?
    assert:
      - contains: "42"
      - max_latency_s: 30
        soft: true

  - id: memory
    turns:
      - send: My name is Ada.
      - send: What is my name?
        assert:
          - contains: ada
            ignore_case: true

gate:
  mode: regression # only what got worse than on the base branch blocks; with no baseline, every case must pass
  watch: # how far a mean may worsen, as a share or in its own unit; a check's score goes by its name
    avg_latency_seconds: 2 # it takes about ten cases, or repeats, to confirm that
    # total_tokens: 25% # if the agent reports its usage
