name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The lab's kernels and emulator are Debian 12's.
    container: debian:12
    timeout-minutes: 60
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install -y bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - name: Let git read a checkout that the runner owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: .ci/run
