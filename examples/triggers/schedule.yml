# Evaluates production every night, to catch a model that changed under you. There is no comment.
name: Nightly evals

on:
  schedule:
    - cron: "17 4 * * *"

permissions: {}

jobs:
  evals:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      deployments: read # to find the deployment
      statuses: write # for the `evalgate/nightly` status
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          name: nightly
          environment: Production
