#!/usr/bin/env bash
# The example payloads of GitHub's events, as Octokit publishes them.
set -euo pipefail
part=.interop/webhooks
[ -e "$part/ready" ] && exit

mkdir -p "$part"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" @octokit/webhooks-examples@7.6.1
touch "$part/ready"
