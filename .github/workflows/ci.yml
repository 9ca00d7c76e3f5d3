name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions: {}

concurrency:
  group: ci-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - run: make test

  interop:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    # The set-up scripts need root on Debian 12, and buildah needs to mount.
    container:
      image: node:20-bookworm
      options: --privileged --init
    env:
      EVALGATE_SHARED: /tmp/shared
      # This one needs the reference agent, which has no public source.
      PYTEST_ADDOPTS: --deselect tests/interop/test_regression.py::test_whole_runs_agree_with_the_simulation
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: apt-get update -qq && apt-get install -y -qq python3-dev python3-venv
      - run: .github/scripts/fetch-test-data.sh "$EVALGATE_SHARED"
      - run: make test-interop
