# Each target first installs what it needs into .venv. Only Python 3.11+ has to be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST = $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup \
	--no-loadscope-reorder $(ARGS)

# The tests' container is a project of its own, so that removing it cannot touch your data.
TEST_PORT ?= 54330
TEST_COMPOSE := POSTGRES_PASSWORD=test POSTGRES_PORT=$(TEST_PORT) docker compose -p kmeans-pg-test

.PHONY: help demo test test-docker lint bench

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/has-package ## Load, cluster and report; FILE=... names a station list
	$(BIN)/kmeans-pg demo $(if $(FILE),"$(FILE)")

test: $(VENV)/has-test ## Run the tests, on KMEANS_PG_TEST_DB or an embedded server; ARGS=... go to pytest
	$(PYTEST)

test-docker: $(VENV)/has-test ## Run the tests on the PostGIS of docker-compose.yml
	trap '$(TEST_COMPOSE) down --volumes' EXIT; \
	$(TEST_COMPOSE) up --wait postgis && \
	KMEANS_PG_TEST_DB=postgresql://postgres:test@127.0.0.1:$(TEST_PORT)/postgres \
	$(PYTEST)

lint: $(VENV)/has-lint ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS ?= $(filter-out benchmarks/harness.py,$(wildcard benchmarks/*.py))

bench: $(VENV)/has-test $(VENV)/has-bench ## Time kmeans_pg beside its peers; needs KMEANS_PG_DATA
	set -e; for script in $(BENCHMARKS); do $(BIN)/python $$script; done

$(VENV)/has-package: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/has-%: $(VENV)/has-package
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
