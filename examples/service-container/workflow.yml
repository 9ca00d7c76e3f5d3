# With no preview deployment: builds the agent's image, and runs it beside the action.
# A fork's token cannot push an image, so this serves the repository's own branches.
name: Evals

on:
  pull_request:

permissions: {}

concurrency:
  group: evals-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write # to push the image
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker build --push --tag "$IMAGE" .
        env:
          GH_TOKEN: ${{ github.token }}
          IMAGE: ghcr.io/acme/agent:${{ github.sha }}

  evals:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: read # to pull the image
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    services:
      agent:
        image: ghcr.io/acme/agent:${{ github.sha }}
        credentials:
          username: ${{ github.actor }}
          password: ${{ github.token }}
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: org/evalgate@v1
        with:
          # The service's key and its own port, on which it must bind 0.0.0.0. localhost is the action's container.
          url: http://agent:8000
