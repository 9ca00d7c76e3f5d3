#!/usr/bin/env bash
# uv and Poetry, for the tests of `install`. Only the two programs go on a test's PATH, and not their Python.
set -euo pipefail
part="$PWD/.interop/installers"
[ -x "$part/programs/poetry" ] && exit
python3 -m venv "$part/python"
"$part/python/bin/pip" install -q uv==0.14.0 poetry==2.5.4
mkdir -p "$part/programs"
ln -sf "$part/python/bin/uv" "$part/python/bin/poetry" "$part/programs/"
