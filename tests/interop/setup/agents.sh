#!/usr/bin/env bash
# Other people's agent servers, and the OpenAI and Anthropic clients.
set -euo pipefail
packages=(
  azure-ai-agentserver-responses==2.3.0 azure-ai-agentserver-core==2.2.0
  'pydantic-ai-slim[ag-ui]==2.68.0' ag-ui-protocol==1.0.0 'a2a-sdk[http-server]==1.3.0'
  starlette==1.11.2 uvicorn==0.58.0 openai==3.76.1 anthropic==2.25.0
)
appkit=0.38.1
ai=7.0.185

if [[ "$(cat .interop/agents/installed 2>/dev/null)" != "${packages[*]}" ]]; then
  python3 -m venv --clear .interop/agents
  .interop/agents/bin/pip install -q --no-compile "${packages[@]}"
  echo "${packages[*]}" >.interop/agents/installed
fi
if ! grep -qs "\"version\": \"$appkit\"" .interop/appkit/node_modules/@databricks/appkit/package.json; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix .interop/appkit "@databricks/appkit@$appkit"
fi
if ! grep -qs "\"version\": \"$ai\"" .interop/vercel_ai/node_modules/ai/package.json; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix .interop/vercel_ai "ai@$ai" zod@4.6.7
fi
