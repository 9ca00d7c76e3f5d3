# Splits a large suite over four jobs, and decides once.
name: Evals

on:
  pull_request:

permissions: {}

concurrency:
  group: evals-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  shards:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    permissions:
      contents: read
      deployments: read # to find the preview
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}

  evals:
    needs: shards
    if: ${{ !cancelled() }} # so that a lost shard is reported, as inconclusive
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: org/evalgate@v1
        with:
          command: merge
