#!/usr/bin/env bash
# Prints the tag for the version in evalgate/version.py, unless that cannot be released.
set -euo pipefail
tag=v$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' evalgate/version.py)

if [[ ! $tag =~ ^v[01]\.[0-9]+\.[0-9]+$ ]]; then
  echo "$tag must not move v1. Set a version below 2, with no suffix, in evalgate/version.py." >&2
  exit 1
fi
if git show-ref --quiet --verify "refs/tags/$tag"; then
  echo "$tag is already released. Raise the version in evalgate/version.py." >&2
  exit 1
fi
echo "$tag"
