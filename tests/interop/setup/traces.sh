#!/usr/bin/env bash
# Agent frameworks with their OpenTelemetry instrumentors, apart from those that run without any. And Jaeger.
set -euo pipefail
part=.interop/traces
python=(
  'pydantic-ai-slim[openai]==2.85.0' openai-agents==0.30.0 langchain==1.7.1 langchain-openai==1.8.11 openai==3.76.1
  fastapi==0.170.4 uvicorn==0.58.0 opentelemetry-sdk==1.46.1
  opentelemetry-exporter-otlp-proto-http==1.46.1 opentelemetry-exporter-zipkin-json==1.45.1
  openinference-instrumentation-openai-agents==2.6.0 openinference-instrumentation-langchain==0.1.90
  opentelemetry-instrumentation-genai-openai==1.3b0
)
node=(ai@7.0.185 zod@4.6.7 @ai-sdk/otel@1.0.185 @ai-sdk/openai@3.0.141 @opentelemetry/sdk-node@0.223.3)
[ -e .interop/jaeger/bin ] || micromamba create -q -y -p "$PWD/.interop/jaeger" -c conda-forge jaeger-all-in-one=1.31.0
[[ "$(cat "$part/installed" 2>/dev/null)" == "${python[*]} ${node[*]}" ]] && exit

python3 -m venv --clear "$part"
"$part/bin/pip" install -q --no-compile "${python[@]}"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" "${node[@]}"
echo "${python[*]} ${node[*]}" >"$part/installed"
