name: Evals

on:
  pull_request:
  workflow_dispatch:
    inputs:
      pr-number:
        description: The pull request to evaluate again
        required: true

permissions: {}

concurrency:
  group: evals-${{ inputs.pr-number || github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # Require the status `evalgate`, not this job: a manual rerun can turn only the status green.
  evals:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      deployments: read # to find the preview
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.pr-number && format('refs/pull/{0}/head', inputs.pr-number) || '' }}
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          pr-number: ${{ inputs.pr-number }}
          # url: https://preview.example.com   # if your deploy step knows it
