# Evaluates every pushed commit, and comments if it is the head of a pull request.
name: Evals

on:
  push:
    branches: ["**"]

permissions: {}

concurrency:
  group: evals-${{ github.ref }}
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
          baseline-environment: Production
