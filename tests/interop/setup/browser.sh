#!/usr/bin/env bash
# Debian's Chromium, conda-forge's Firefox, Playwright to drive them, and axe-core.
set -euo pipefail
axe=4.14.1

if ! command -v chromium >/dev/null; then
  flock .interop/apt.lock apt-get update -qq
  DEBIAN_FRONTEND=noninteractive flock .interop/apt.lock apt-get install -qq -y --no-install-recommends chromium fonts-liberation
fi
[ -e .interop/firefox/bin/firefox ] || micromamba create -q -y -p "$PWD/.interop/firefox" -c conda-forge firefox=157
.venv/bin/pip install -q --require-hashes -r requirements/browser.txt
if ! grep -qs "\"version\": \"$axe\"" .interop/browser/node_modules/axe-core/package.json; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix .interop/browser "axe-core@$axe"
fi
