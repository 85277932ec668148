PYTHON ?= $(if $(shell command -v python3.15),python3.15,python3)
VENV ?= .venv
BIN = $(VENV)/bin
# The machine's own uv, or else one that pip puts in the environment.
UV := $(or $(shell command -v uv),$(BIN)/uv)
INSTALL = $(UV) pip install --quiet --only-binary :all:
INSTALL_PINNED = $(INSTALL) --python $(BIN)/python --constraint requirements.txt
# Some benchmark peers have no build for Python 3.15.
PEERS_PYTHON ?= python3.14
PEERS_VENV = .venv-peers
NODE_MODULES = tests/system/clients/node_modules

require_python = $(1) -c 'import sys; sys.exit(sys.version_info < (3, 15) and \
	"olserve needs Python 3.15 or later, and $(1) is %d.%d. " % sys.version_info[:2] + "$(2)")'

.PHONY: serve test lint bench crash-test fuzz requirements

serve: $(VENV)/.installed
	$(BIN)/olserve serve --demo $(ARGS)

test: $(VENV)/.installed-dev $(if $(shell command -v npm),$(NODE_MODULES))
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench $(PEERS_VENV)/.installed
	$(BIN)/python -m benchmarks $(ARGS)

crash-test: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/test_crashes.py --kills 100 $(ARGS)

fuzz: $(VENV)/.installed-dev
	$(BIN)/pytest tests/system/test_schemathesis.py --examples 150 --capture no $(ARGS)

# Existing pins stay, unless ARGS=--upgrade.
requirements: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.15 --only-binary :all: \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt $(ARGS)

$(BIN)/python:
	@$(call require_python,$(PYTHON),Install it or name it: make PYTHON=/path/to/python3.15)
	@$(PYTHON) -m venv --without-pip $(VENV)

$(BIN)/uv: | $(BIN)/python
	@echo "Installing uv into $(VENV)"
	@$(BIN)/python -m ensurepip >/dev/null
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --only-binary :all: uv

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python $(UV)
	@$(call require_python,$(BIN)/python,Delete $(VENV) and try again.)
	@echo "Installing olserve into $(VENV)"
	@$(INSTALL_PINNED) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml requirements.txt | $(BIN)/python $(UV)
	@$(call require_python,$(BIN)/python,Delete $(VENV) and try again.)
	@echo "Installing olserve[$*] into $(VENV)"
	@$(INSTALL_PINNED) --editable ".[$*]"
	@touch $@ $(VENV)/.installed

# Without them, the test of a TypeScript client skips.
$(NODE_MODULES): $(dir $(NODE_MODULES))package.json
	-cd $(@D) && npm install --silent --no-package-lock --ignore-scripts && touch $(@F)

$(PEERS_VENV)/.installed: benchmarks/peers.txt | $(UV)
ifeq ($(shell command -v $(PEERS_PYTHON)),)
	@echo "There is no $(PEERS_PYTHON), so the peers in $< will be skipped. PEERS_PYTHON names another."
else
	@echo "Installing $< into $(PEERS_VENV)"
	@$(PEERS_PYTHON) -m venv --without-pip $(PEERS_VENV)
	@$(INSTALL) --python $(PEERS_VENV)/bin/python --requirement $<
	@touch $@
endif
