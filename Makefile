PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# Without bytecode, each test process compiles all its packages again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo fast test quick-tests lint test-interop lock

# `make demo BROKEN=1` serves a broken agent, to show a red gate.
demo: $(VENV)/runtime.stamp
	@$(BIN)/evalgate demo $(if $(BROKEN),--broken)

# What most changes can break, in seconds.
FAST := $(addprefix tests/,checks suite python/test_evals.py gate/test_verdict.py store/test_released.py)
fast: $(VENV)/dev.stamp
	@$(BIN)/python -m compileall -q evalgate
	$(BIN)/ruff check .
	$(BIN)/pytest -q -x -n auto $(FAST)

test: $(VENV)/dev.stamp
	@$(MAKE) --no-print-directory -j2 lint quick-tests

# One more than the cores, since some tests wait for a deadline.
WORKERS = $(shell $(PYTHON) -c "import os; print(os.cpu_count() + 1)")
quick-tests: $(VENV)/dev.stamp
	@$(BIN)/python -m compileall -q evalgate
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal -m "not slow"

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

test-interop: $(VENV)/dev.stamp
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal -m slow
	tests/interop/install.sh
	$(BIN)/pytest -q -n auto --dist loadfile tests/interop

$(VENV)/runtime.stamp: requirements/runtime.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --require-hashes -r requirements/runtime.txt
	$(BIN)/pip install -q --no-deps -e .
	@touch $@

$(VENV)/dev.stamp: requirements/dev.txt $(VENV)/runtime.stamp
	$(BIN)/pip install -q --no-compile --require-hashes -r requirements/dev.txt
	@touch $@

# Needs uv.
COMPILE := uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml --extra databricks -o requirements/runtime.txt
	$(COMPILE) requirements/dev.in -o requirements/dev.txt
	$(COMPILE) requirements/browser.in -o requirements/browser.txt
	$(COMPILE) requirements/build.in -o requirements/build.txt
