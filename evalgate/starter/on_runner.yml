name: Evals

on:
  pull_request: # no `paths:` filter, which would leave a required status waiting for ever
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
      contents: read
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - name: Install the agent's packages
        run: |
          if [ -f requirements.txt ]; then pip install -r requirements.txt
          elif [ -f pyproject.toml ]; then pip install -e .
          fi
      - uses: org/evalgate/host@v1
        with:
          pr-number: ${{ inputs.pr-number }}
          baseline-ref: base # the base branch's own code is the baseline
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
