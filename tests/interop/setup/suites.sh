#!/usr/bin/env bash
# The tools of suites that teams already have. promptfoo needs a newer Node.js, which micromamba brings.
set -euo pipefail
part=$PWD/.interop/suites
node=(promptfoo@0.126.0 vitest@5.1.2)
python=(pytest==9.2.0 deepeval==4.0.0 'google-adk[eval]==2.17.1')
[[ "$(cat "$part/installed" 2>/dev/null)" == "${node[*]} ${python[*]}" ]] && exit

rm -rf "$part"
mkdir -p "$part"
micromamba create -q -y -p "$part/node" -c conda-forge nodejs=24
PATH="$part/node/bin:$PATH" npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" "${node[@]}"
python3 -m venv "$part/python"
"$part/python/bin/pip" install -q --no-compile "${python[@]}"
echo "${node[*]} ${python[*]}" >"$part/installed"
