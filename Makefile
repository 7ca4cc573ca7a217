PYTHON ?= python3
BIN := .venv/bin
# An editable install holds copies of these, so a change to any of them installs again.
COPIED := pyproject.toml CMakeLists.txt $(shell find benchkit/ops/csrc datasets methods baselines cuda)

.PHONY: install demo test lint benchmark

install: .venv/installed

demo: install
	$(BIN)/benchkit demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python benchmarks/kernels.py $(PHOTO)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(COPIED) | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
