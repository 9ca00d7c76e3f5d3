# Starts when a deployment ends, so no runner waits for it. A failed deployment sets the status to `error`.
name: Evals

on:
  deployment_status:

permissions: {}

jobs:
  evals:
    if: contains(fromJSON('["success", "failure", "error"]'), github.event.deployment_status.state)
    runs-on: ubuntu-latest
    permissions:
      contents: read
      deployments: read # if the event has no URL
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.deployment.sha }}
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview # deployments to anywhere else are ignored
