# Creates the pull request's own version of a Foundry agent, and evaluates that version. No key is stored:
# the Azure identity has a federated credential for this repository's pull requests.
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
      id-token: write # to sign in to Azure
      pull-requests: write # for the comment
      statuses: write # for the `evalgate` status
    env:
      AZURE_AI_FOUNDRY_PROJECT_ENDPOINT: ${{ vars.AZURE_AI_FOUNDRY_PROJECT_ENDPOINT }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # For your deploy script only. The action runs in a container, and signs in by itself.
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          allow-no-subscriptions: true
      - name: Create the agent's version
        id: deploy
        run: |
          version=$(./deploy-agent.sh) # your own script, which prints the new version
          echo "version=${version:?}" >> "$GITHUB_OUTPUT"
      - uses: org/evalgate@v1
        with:
          agent: support:${{ steps.deploy.outputs.version }}
          azure-client-id: ${{ vars.AZURE_CLIENT_ID }}
          azure-tenant-id: ${{ vars.AZURE_TENANT_ID }}
