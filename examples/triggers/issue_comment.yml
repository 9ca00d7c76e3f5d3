# Comment `/evalgate` on a pull request to evaluate it again. The action ignores people without write access.
# It refuses a fork's files here, since this job has the repository's secrets.
name: Evals on request

on:
  issue_comment: # zizmor: ignore[dangerous-triggers] for the two reasons above
    types: [created]

permissions: {}

jobs:
  evals:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/evalgate')
    runs-on: ubuntu-latest
    permissions:
      contents: read
      deployments: read # to find the preview
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      # Run nothing from this checkout before the action has checked who asked.
      - uses: actions/checkout@v7
        with:
          ref: refs/pull/${{ github.event.issue.number }}/head
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          environment: Preview
