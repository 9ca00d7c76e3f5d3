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
      checks: read # to find a preview on Cloudflare Pages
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
          pr-number: ${{ inputs.pr-number }}
          # url: ${{ steps.deploy.outputs.url }} # if a step deploys the preview; else its deployment is found
        # env:
        #   AGENT_TOKEN: ${{ secrets.AGENT_TOKEN }}
