# A maintainer's run, which can turn a fork's status green. Start it on the base branch: it runs that branch's
# evals against the fork's preview, so none of the fork's files get near this job's secrets.
name: Evaluate a fork

on:
  workflow_dispatch:
    inputs:
      pr-number:
        description: The fork's pull request
        required: true

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      deployments: read # to find the preview
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview
          pr-number: ${{ inputs.pr-number }}
          allow-base-checkout: true
