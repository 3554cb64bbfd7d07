name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Julia ${{ matrix.julia }}, ${{ matrix.numpy }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { julia: "1.10", python: "3.11", numpy: "numpy==1.26.*" }
          - { julia: "1", python: "3.13", numpy: "numpy" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: julia-actions/setup-julia@v2
        with:
          version: ${{ matrix.julia }}
      - run: make test-all ALSO_INSTALL='${{ matrix.numpy }}'

  juliacall:
    name: Through the real juliacall
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      BATCHED_LINALG_RUNTIME: juliacall
      JULIA_PKG_OFFLINE: "false"
      PYTHON_JULIAPKG_OFFLINE: "no"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make .venv/installed-dev
      - run: .venv/bin/python -m batched_linalg setup --juliacall
      - run: make test-python test-slow
