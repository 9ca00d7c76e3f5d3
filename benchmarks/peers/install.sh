#!/usr/bin/env bash
# usage: install.sh DIR    Installs the peers there. promptfoo needs a newer Node.js, which micromamba brings.
set -euo pipefail
mkdir -p "$1/pf"
cd "$1"
python3 -m venv peers
peers/bin/pip install -q pydantic-evals==2.82.0 inspect-ai==0.3.298 httpx2
micromamba create -q -y -p "$PWD/node24" -c conda-forge nodejs=24
PATH="$PWD/node24/bin:$PATH" npm install --prefix pf --no-audit --no-fund --ignore-scripts promptfoo@0.126
