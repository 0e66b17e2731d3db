PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install tools demo test test-slow lint reference

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PIP_FLAGS) --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

# The S3 server of the tests, which skip without it.
tools: install
	micromamba create --quiet --yes --prefix .venv/tools --override-channels --channel conda-forge seaweedfs

demo: install
	$(BIN)/kbexpand demo

test: install
	$(PYTEST) -m "not slow"

.venv/openrefine: | install
	micromamba create --quiet --yes --prefix $@ --override-channels --channel conda-forge openrefine openjdk=11

test-slow: install .venv/openrefine
	$(PYTEST) -m slow

reference: install
	$(BIN)/python tests/reference.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
