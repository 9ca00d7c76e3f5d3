#!/usr/bin/env bash
# GitHub's own artifact client.
set -euo pipefail
part=.interop/artifact-client
[ -e "$part/ready" ] && exit

mkdir -p "$part"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" @actions/artifact@6.3.1
touch "$part/ready"
