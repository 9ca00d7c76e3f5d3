# Each app has its own config, comment and status. Require `evalgate/support` and `evalgate/search`.
# Every commit must deploy every app: a preview of another commit is never evaluated.
name: Evals

on:
  pull_request: # no `paths:` filter, which would leave a required status waiting for ever

permissions: {}

concurrency:
  group: evals-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        app: [support, search]
    permissions:
      contents: read
      deployments: read # to find the preview
      pull-requests: write # for the comment
      statuses: write # for each app's status
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          name: ${{ matrix.app }}
          config: apps/${{ matrix.app }}/evalgate.yml
          environment: Preview - ${{ matrix.app }}
