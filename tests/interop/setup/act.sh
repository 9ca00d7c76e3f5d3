#!/usr/bin/env bash
# act with the runner's Node, and the wheels of our lock, since act runs with no network.
set -euo pipefail
part=.interop/act
[ -e "$part/bin/act" ] || micromamba create -q -y -p "$PWD/$part" -c conda-forge act=0.2.87 nodejs=24
cmp -s requirements/runtime.txt "$part/wheels/lock" && exit

.venv/bin/pip download -q --only-binary :all: --require-hashes -r requirements/runtime.txt -d "$part/wheels"
cp requirements/runtime.txt "$part/wheels/lock"
