#!/usr/bin/env bash
# An MLflow server, its AgentServer, and its client to read results back.
set -euo pipefail
packages=(mlflow==3.18.2 httpx) # its AgentServer needs httpx, and does not say so

if [[ "$(cat .interop/mlflow/installed 2>/dev/null)" != "${packages[*]}" ]]; then
  python3 -m venv --clear .interop/mlflow
  .interop/mlflow/bin/pip install -q --no-compile "${packages[@]}"
  echo "${packages[*]}" >.interop/mlflow/installed
fi
