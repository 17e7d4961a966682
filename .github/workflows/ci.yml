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
    timeout-minutes: 30
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    services:
      postgis:
        image: postgis/postgis:18-3.6
        env:
          POSTGRES_PASSWORD: test
        ports:
          - 127.0.0.1:54330:5432
        options: >-
          --shm-size 1g
          --health-cmd "pg_isready --host=127.0.0.1 --username=postgres"
          --health-interval 2s
          --health-retries 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # The upgrade test installs each release from its commit.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make test
        env:
          KMEANS_PG_TEST_DB: postgresql://postgres:test@127.0.0.1:54330/postgres

  windows:
    runs-on: windows-2025
    timeout-minutes: 60
    defaults:
      run:
        shell: bash  # It stops at the first command that fails.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - uses: nyurik/action-setup-postgis@v2  # Windows runners have no service containers.
        id: postgis
      - name: The demo and an export, from a wheel
        run: |
          pip install .
          cd "$RUNNER_TEMP"
          kmeans-pg init
          kmeans-pg demo
          kmeans-pg export demo
        env:
          KMEANS_PG_DB: ${{ steps.postgis.outputs.connection-uri }}
      - name: The tests that depend on the system, from an editable install
        run: |
          pip install --editable ".[test]"
          pytest --collect-only --quiet --quiet
          pytest --numprocesses=auto --dist=loadfile tests/{test_windows.py,cli,outputs,readers} \
            tests/workflows/test_{download,export,export_columns,formats,jobs,load,report,schedule}.py
        env:
          KMEANS_PG_TEST_DB: ${{ steps.postgis.outputs.connection-uri }}

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make lint
      - run: docker compose config --quiet
