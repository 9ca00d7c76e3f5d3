#!/usr/bin/env bash
# actionlint (with shellcheck, for `run:` steps) and zizmor.
set -euo pipefail
part=.interop/linters
[ -e "$part/ready" ] && exit

rm -rf "$part"
micromamba create -q -y -p "$PWD/$part/conda" -c conda-forge actionlint=1.7.12 shellcheck
python3 -m venv "$part/venv"
"$part/venv/bin/pip" install -q zizmor==1.33.1
touch "$part/ready"
