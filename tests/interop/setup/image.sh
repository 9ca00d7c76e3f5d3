#!/usr/bin/env bash
# buildah, and a stand-in for the Dockerfile's base image, so that the image builds with no engine and no registry.
set -euo pipefail
root=.interop/image/rootfs

if ! command -v buildah >/dev/null || ! command -v debootstrap >/dev/null; then
  flock .interop/apt.lock apt-get update -qq
  DEBIAN_FRONTEND=noninteractive flock .interop/apt.lock apt-get install -y -qq --no-install-recommends \
    buildah debootstrap debian-archive-keyring >/dev/null
fi
[ -e .interop/image/ready ] && exit

# Like python:3.13-slim-trixie: Debian 13, with Python 3.13 and pip under /usr/local.
rm -rf "$root"
mkdir -p "$root"
debootstrap --variant=minbase --include=python3-venv,ca-certificates trixie "$root" >/dev/null
chroot "$root" /usr/bin/python3 -m venv /usr/local
rm -rf "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,info,locale,man}/* "$root"/dev/*
touch .interop/image/ready
