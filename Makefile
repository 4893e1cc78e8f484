PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := cpu,convert,dev
READY := $(VENV)/.ready

.PHONY: demo test check lock

demo: $(READY)
	$(BIN)/overread demo

test: $(READY)
	$(BIN)/pytest $(ARGS)

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Pins what is installed now. torch's own pin is in pyproject.toml, since its builds differ by host.
lock: $(READY)
	$(BIN)/pip freeze --exclude-editable --exclude torch > packaging/constraints.txt

$(READY): pyproject.toml packaging/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "overread needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable '.[$(EXTRAS)]'
	touch $@
