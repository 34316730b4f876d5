# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
BUILT_FROM := pyproject.toml CMakeLists.txt tracer/entry_points.py tracer/vendors.py \
	$(shell find tracer replay third_party -name '*.[ch]' -o -name '*.j2' -o -name abi.py \
	-o -name generate.py)

.PHONY: demo test lint

demo: .venv/has-demo
	$(BIN)/tracer run -- python examples/digits.py
	$(BIN)/tracer show
	$(BIN)/tracer graph -o graph.svg
	$(BIN)/replay --pass refine.yaml --observe probabilities.npy
	$(BIN)/replay apply --pass refine.yaml -- python examples/digits.py

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/has-%: $(BUILT_FROM) | .venv/bin/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv
