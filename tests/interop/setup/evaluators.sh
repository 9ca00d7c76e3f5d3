#!/usr/bin/env bash
# Microsoft's own evaluators. The version is pinned, since the tests use arguments that are not public.
set -euo pipefail
package=azure-ai-evaluation==1.18.10

if [[ "$(cat .interop/evaluators/installed 2>/dev/null)" != "$package" ]]; then
  python3 -m venv --clear .interop/evaluators
  .interop/evaluators/bin/pip install -q --no-compile "$package"
  echo "$package" >.interop/evaluators/installed
fi
