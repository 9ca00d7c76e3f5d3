#!/usr/bin/env bash
# Microsoft's emulator of blob storage, which Foundry's datasets are uploaded to.
set -euo pipefail
part=.interop/azurite
version=3.35.0

if ! grep -qs "\"version\": \"$version\"" "$part/node_modules/azurite/package.json"; then
  mkdir -p "$part"
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" "azurite@$version"
fi
