# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
BUILT_FROM := pyproject.toml CMakeLists.txt $(wildcard tracer/specs/*.py) replay/gpus/table.py \
	$(shell find tracer replay third_party -name '*.[ch]' -o -name '*.j2' -o -name abi.py \
	-o -name generate.py)

SCRIPTS := $(filter-out %.min.js,$(wildcard tracer/pictures/web/*.js))
# What the scripts may take from the page, besides the globals that Deno has too.
PAGE_GLOBALS := dagre, devicePixelRatio, document, getComputedStyle, history, innerHeight, \
	innerWidth, matchMedia, ResizeObserver

.PHONY: demo test test-cuda test-rocm lint lint-js

demo: .venv/has-demo
	$(BIN)/python tests/support/run_page.py README.md

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

# Compiles the kernels for NVIDIA's GPUs, and needs none.
test-cuda: .venv/has-test .venv/has-cuda
	$(BIN)/pytest tests/cuda

# Downloads AMD's own libraries into build/packages, and needs Debian but no GPU.
test-rocm: .venv/has-test
	$(BIN)/pytest tests/rocm

lint: .venv/has-lint lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A page joins its scripts into one module, so they are linted as one.
lint-js: .venv/has-lint
	echo 'const { $(PAGE_GLOBALS) } = globalThis;' | cat - $(SCRIPTS) | \
		DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint --no-config --ext=js --rules-tags=recommended \
		--rules-include=no-undef,no-unused-vars,eqeqeq -

.venv/has-%: $(BUILT_FROM) | .venv/bin/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv
