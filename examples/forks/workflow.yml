# For a fork, GitHub gives this run no secrets and a read-only token. It leaves its results for publish.yml.
name: Evals

on:
  pull_request:

permissions: {}

concurrency:
  group: evals-${{ github.event.pull_request.number }}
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
