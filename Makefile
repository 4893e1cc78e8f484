PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
INSTALL := $(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable
DEV := dev,cluster
ifeq ($(shell uname -sm),Linux x86_64)
DEV := dev,cluster,tensorrt-rtx
endif

BUNDLER := PYTHONPATH=packaging $(BIN)/python -m overread_bundle

.PHONY: demo bundle test test-slow test-all check gpu-check lock

demo: $(READY)
	$(BIN)/overread demo

# docs/install.md explains TARGET, MODELS, KEY, CLUSTER, TENSORRT and OUT.
TARGET ?= cpu
bundle: $(READY)
	@$(BUNDLER) build --target '$(TARGET)' $(MODELS:%=--model '%') $(if $(CLUSTER),--cluster) \
		$(if $(KEY),--key '$(KEY)') $(if $(TENSORRT),--tensorrt '$(TENSORRT)') $(if $(OUT),--out '$(OUT)')

PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test: $(READY)-dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(READY)-dev
	$(PYTEST) -m slow $(ARGS)

test-all: $(READY)-dev
	$(PYTEST) $(ARGS)

check: $(READY)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=packaging $(BIN)/lint-imports --no-logo

# It installs nothing: without a virtual environment, it uses the Python on the PATH.
gpu-check:
	PYTHONPATH=appliance:models $(or $(wildcard $(BIN)/python),$(PYTHON)) tools/gpu_check.py $(ARGS)

# Pins what is installed now. torch's own pin is in pyproject.toml, since its builds differ by host.
lock: $(READY)-dev
	$(BIN)/pip freeze --exclude-editable --exclude torch > packaging/constraints.txt
	$(BUNDLER) lock

$(READY): pyproject.toml packaging/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "overread needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[cpu,convert]'
	touch $@

$(READY)-dev: $(READY)
	$(INSTALL) '.[$(DEV)]'
	touch $@
