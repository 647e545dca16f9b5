name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, ubuntu-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - name: Keep line ends as they are committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Only to start dev.py, which sets up a conda of its own.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python dev.py test
      - if: runner.os == 'Linux'
        run: python dev.py lint

  # The runners have no NVIDIA driver, and only here is a stand-in one in System32.
  wine:
    runs-on: ubuntu-latest
    # The script takes Wine from Debian 12, as root.
    container: python:3.12-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: python dev.py wine
