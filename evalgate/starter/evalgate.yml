# No `url` here: the workflow finds the pull request's preview, and on a laptop you pass `--url`.
target:
  protocol: openai-chat
  # model: support-bot
  # headers: {Authorization: "Bearer ${AGENT_TOKEN}"}
  # allowed_hosts: ["my-app-*-my-team.vercel.app"]   # the discovered previews that may get that token

evals:
  # Replace this eval with your own. As it stands, it shows only that the agent answers.
  - id: replace-me
    send: What can you help me with? # a question that your users ask
    assert:
      - matches: '\w' # any answer passes; say what a right one holds, such as `contains: 30 days`

gate:
  mode: regression # only what got worse than on the base branch blocks; with no baseline, every case must pass
  watch: # how far a mean may worsen, as a share or in its own unit; a check's score goes by its name
    avg_latency_seconds: 2 # it takes about ten cases, or repeats, to confirm that
    # total_tokens: 25% # if the agent reports its usage
