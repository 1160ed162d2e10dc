PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: run test test-all lint

run: .venv/.installed
	@$(BIN)/backchat run

test: .venv/.installed-dev
	$(PYTEST) -m "not slow"

test-all: .venv/.installed-dev
	$(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("backchat needs Python 3.11 or later; try: make PYTHON=python3.12")'
	@echo "Installing into .venv; the first time, this takes a few minutes." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) ".[all]" >&2 </dev/null
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) ".[all,dev]"
	@touch $@
