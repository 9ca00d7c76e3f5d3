#!/usr/bin/env bash
# The oldest and the newest Python that evalgate supports, for the tutorial.
set -euo pipefail
for version in 3.11 3.13; do
  part=.interop/pythons/$version
  [ -e "$part/bin/python3" ] || micromamba create -q -y -p "$PWD/$part" -c conda-forge "python=$version"
done
