#!/usr/bin/env bash
# An MLflow server, and its client to read results back.
set -euo pipefail
package=mlflow==3.18.2

if [[ "$(cat .interop/mlflow/installed 2>/dev/null)" != "$package" ]]; then
  python3 -m venv --clear .interop/mlflow
  .interop/mlflow/bin/pip install -q --no-compile "$package"
  echo "$package" >.interop/mlflow/installed
fi
