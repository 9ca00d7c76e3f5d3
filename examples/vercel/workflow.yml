# Waits for Vercel's preview of the pull request's head commit, and gets past Deployment Protection.
name: Evals

on:
  pull_request:
  workflow_dispatch:
    inputs:
      pr-number:
        description: The pull request to evaluate again. Without it, the chosen branch is evaluated.

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number || github.event.pull_request.number || github.ref }}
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
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview
          pr-number: ${{ inputs.pr-number }}
        env:
          VERCEL_AUTOMATION_BYPASS_SECRET: ${{ secrets.VERCEL_AUTOMATION_BYPASS_SECRET }}
