# Blocks only on what got worse. Runs on main record the baseline, and pull requests are compared with it.
name: Evals

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1" # a fresh baseline every week, since artifacts expire
  workflow_dispatch:
    inputs:
      pr-number:
        description: The pull request to evaluate again. Without it, the chosen branch is evaluated.

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number || github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    permissions:
      actions: read # to fetch stored baselines
      contents: read
      deployments: read # to find the preview
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview
          baseline-environment: Production
          pr-number: ${{ inputs.pr-number }}
