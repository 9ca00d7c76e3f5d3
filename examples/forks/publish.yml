# Comments on a fork's pull request with what its own run found. The fork can forge that, so a pass sets no status.
name: Publish a fork's evals

on:
  # Nothing is checked out, and the artifact is read only as data.
  workflow_run: # zizmor: ignore[dangerous-triggers]
    workflows: [Evals]
    types: [completed]

permissions: {}

jobs:
  publish:
    if: >-
      github.event.workflow_run.head_repository.id != github.event.repository.id
      || github.event.workflow_run.actor.login == 'dependabot[bot]'
    runs-on: ubuntu-latest
    permissions:
      actions: read # to fetch that run's results
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    steps:
      - uses: org/evalgate@v1
        with:
          command: publish
