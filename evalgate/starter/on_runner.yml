name: Evals

on:
  pull_request: # no `paths:` filter, which would leave a required status waiting for ever
  push:
    branches: [main] # the base branch, whose runs record the baseline
  workflow_dispatch:
    inputs:
      pr-number:
        description: The pull request to evaluate again. Without it, the chosen branch is evaluated.

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number || github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  # Require the status `evalgate`, not this job: a manual rerun can turn only the status green.
  evals:
    runs-on: ubuntu-latest
    permissions:
      actions: read # to fetch the stored baseline
      contents: read
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      # Install the agent's packages here, and give the config the same command as `install`.
      - uses: org/evalgate/host@v1
        with:
          pr-number: ${{ inputs.pr-number }}
          baseline-ref: base # the base branch's own code and packages are the baseline
          baseline: auto # with its stored record beside them
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
