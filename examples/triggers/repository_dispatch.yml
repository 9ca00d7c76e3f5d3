# Starts when Vercel reports a deployment. Another host can send a `client_payload` with `sha`, `url` and `environment`.
name: Evals

on:
  repository_dispatch:
    types: # with those that bring no preview, so that the status is never missing
      - vercel.deployment.success
      - vercel.deployment.error
      - vercel.deployment.failed
      - vercel.deployment.skipped
      - vercel.deployment.ignored

permissions: {}

jobs:
  evals:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.client_payload.git.sha || github.event.client_payload.sha }}
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview # deployments to anywhere else are ignored
