#!/usr/bin/env bash
# Installs what the interop tests need, under .interop/. Each script in setup/ does nothing when its part is there.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p .interop
for script in tests/interop/setup/*.sh; do
  echo "== $script"
  bash "$script"
done
