PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt

.PHONY: serve test lint bench crash-test fuzz requirements

serve: $(VENV)/.installed
	$(BIN)/olserve serve --demo $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

crash-test: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/test_crashes.py --kills 100 $(ARGS)

fuzz: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/test_schemathesis.py --examples 150 --capture no $(ARGS)

# Needs uv. Existing pins stay, unless ARGS=--upgrade.
requirements:
	uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make requirements" --output-file requirements.txt $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "olserve needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python
	@echo "Installing olserve into $(VENV)"
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml requirements.txt | $(BIN)/python
	@echo "Installing olserve[$*] into $(VENV)"
	@$(INSTALL) --editable ".[$*]"
	@touch $@ $(VENV)/.installed
