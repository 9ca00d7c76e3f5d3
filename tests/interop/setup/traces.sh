#!/usr/bin/env bash
# Agent frameworks with their OpenTelemetry instrumentors. Apart from the others, which run without any.
set -euo pipefail
part=.interop/traces
python=(
  'pydantic-ai-slim[openai]==2.85.0' openai-agents==0.30.0 langchain==1.7.1 langchain-openai openai==3.76.1
  fastapi==0.170.4 uvicorn==0.58.0 opentelemetry-sdk opentelemetry-exporter-otlp-proto-http opentelemetry-distro
  openinference-instrumentation-openai-agents==2.6.0 openinference-instrumentation-langchain==0.1.90
  opentelemetry-instrumentation-genai-openai==1.3b0
)
node=(ai@7.0.185 zod@4.6.7 @ai-sdk/otel @ai-sdk/openai @opentelemetry/sdk-node@0.223.3)
[[ "$(cat "$part/installed" 2>/dev/null)" == "${python[*]} ${node[*]}" ]] && exit

python3 -m venv --clear "$part"
"$part/bin/pip" install -q --no-compile "${python[@]}"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" "${node[@]}"
echo "${python[*]} ${node[*]}" >"$part/installed"
