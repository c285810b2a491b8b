PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Three workers even on two cores, as many tests wait for a server.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder
DATA_FOLDER = $(or $(DATA),$(error Pass DATA=folder; docs/results.md says what it holds))

.PHONY: install demo test test-slow test-all lint js lint-js wheel-check lowest-check bench results

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "H2N needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@

.venv/.bench-installed: .venv/.installed
	$(PIP_INSTALL) --editable '.[bench]'
	touch $@

js/node_modules/.installed: js/package.json
	cd js && npm install --silent
	touch $@

demo: install
	$(BIN)/h2n demo

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

# The client's types and /h2n.js are committed, so that only a change to them needs Node.
js: install js/node_modules/.installed
	$(BIN)/python js/openapi.py | npm --prefix js --silent run types > js/src/schema.ts
	npm --prefix js --silent run script > service/h2n_service/api/script/h2n.js

lint-js: js/node_modules/.installed
	npm --prefix js --silent run lint

wheel-check: install
	$(BIN)/python .ci/check_install.py

lowest-check: install
	OMP_NUM_THREADS=1 $(BIN)/python .ci/check_lowest.py

# Needs wrk, Postgres and Redis, and a machine that is doing nothing else.
bench: .venv/.bench-installed
	$(BIN)/python -m benchmarks.speed.page_views $(DATA_FOLDER)
	set -e; for name in decisions fit file_reading routes mailing growing_log catalogue bulk_work builds gpu; do \
		OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed.$$name; done
	$(BIN)/python -m benchmarks.speed.live delay writes idle soak pages

results: .venv/.bench-installed
	set -e; for name in replay replay_served published_splits own_log related_items revenue peeking; do \
		OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.quality.$$name $(DATA_FOLDER); done
