#!/usr/bin/env bash
# Test runners that write JUnit XML, and pytest's plugins that run a test again.
set -euo pipefail
part=$PWD/.interop/runners
node=(jest@30.5.2 jest-junit@17.0.0 mocha@12.0.3 @playwright/test@1.66.1)
python=(pytest==9.2.0 pytest-rerunfailures==16.7)
[[ "$(cat "$part/installed" 2>/dev/null)" == "${node[*]} ${python[*]}" ]] && exit

rm -rf "$part"
mkdir -p "$part"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$part" "${node[@]}"
python3 -m venv "$part/python"
"$part/python/bin/pip" install -q --no-compile "${python[@]}"
echo "${node[*]} ${python[*]}" >"$part/installed"
