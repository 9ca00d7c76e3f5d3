#!/usr/bin/env bash
# Installs what the interop tests need, under .interop/. Each script in setup/ does nothing when its part is there.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p .interop
printf '%s\n' tests/interop/setup/*.sh | xargs -t -n 1 -P 3 bash
