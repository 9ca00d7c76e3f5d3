#!/usr/bin/env bash
# usage: push-release.sh TAG IMAGE
# Pushes TAG and v1 on a commit whose action.yml uses IMAGE. That commit is on no branch, so `uses: ./` still builds.
set -euo pipefail
tag=$1 image=$2

if [[ ! $image =~ ^[a-z0-9./:_-]+@sha256:[0-9a-f]{64}$ ]]; then
  echo "The image is '$image', but must be pinned as NAME@sha256:DIGEST." >&2
  exit 1
fi
if ! grep -qx '  image: Dockerfile' action.yml; then
  echo "action.yml has no line '  image: Dockerfile' to replace." >&2
  exit 1
fi

git switch --quiet --detach
sed -i "s|^  image: Dockerfile$|  image: docker://$image|" action.yml
git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
  commit --quiet --message "Release $tag" action.yml
# Only v1 is forced, and it stays where it is if the release's own tag is refused.
git push --atomic origin "HEAD:refs/tags/$tag" +HEAD:refs/tags/v1
