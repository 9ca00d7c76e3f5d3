# A merge queue wants the required status on its own commit too, so your host must deploy `gh-readonly-queue/**`.
name: Evals

on:
  pull_request:
  merge_group:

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
