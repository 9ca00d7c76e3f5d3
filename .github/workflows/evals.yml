name: Evals

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      pr-number:
        description: The pull request to evaluate again
        required: true

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number || github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      # `uses: ./` runs this checkout as the action, with a write token. Read a fork's changes before a manual rerun.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] it must be the checkout, not the workflow's commit
        with:
          config: .github/evalgate.yml
          pr-number: ${{ inputs.pr-number }}
          allow-fork-config: true
