PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# torch takes gigabytes, and talking needs it only on a GPU. Where it is already, training stays.
GPU = $(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU)
TALKING = bots,model$(if $(GPU)$(wildcard .venv/lib/*/site-packages/torch),$(COMMA)train)
COMMA := ,

.PHONY: run test test-all lint gpu

run: .venv/.installed
	@$(BIN)/backchat run

test: .venv/.installed-dev
	$(PYTEST) -m "not slow"

test-all: .venv/.installed-dev
	$(PYTEST)

gpu: .venv/.installed-dev
	$(BIN)/python -m benchmarks.gpu $(if $(CORPORA),--corpora "$(CORPORA)") $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("backchat needs Python 3.11 or later; try: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing backchat[$(TALKING)] into .venv." >&2
	@$(INSTALL) ".[$(TALKING)]" >&2 </dev/null
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[all,dev]"
	@touch .venv/.installed $@
