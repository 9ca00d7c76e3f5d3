#!/usr/bin/env bash
# GitHub's description of its REST API: one file of a package that unpacks to 400 MB.
set -euo pipefail
part=.interop/openapi
[ -e "$part/ready" ] && exit

mkdir -p "$part"
archive=$part/$(npm pack --silent --pack-destination "$part" @octokit/openapi@24.0.0)
tar -xzf "$archive" -C "$part" --strip-components 2 package/generated/api.github.com.json
rm "$archive"
touch "$part/ready"
