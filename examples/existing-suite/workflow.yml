name: Evals

on:
  pull_request: # no `paths:` filter, which would leave a required status waiting for ever
  push:
    branches: [main] # the base branch, whose runs record the baseline

permissions: {}

concurrency:
  group: evals-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    permissions:
      actions: read # to fetch the stored baseline
      contents: read
      deployments: read # to find the preview, if the tests read EVALGATE_URL
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: npm ci # or `pip install -r requirements.txt`: give the config the same command as `install`
      - uses: org/evalgate/host@v1
        with:
          baseline-ref: base # the base branch's own tests, prompts and packages are the baseline
          baseline: auto # with its stored record beside them
          # baseline-environment: Production # needed if the tests call a preview
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
