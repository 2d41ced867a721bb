# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-gpu test-cpp bench lint docs

demo: $(VENV)/installed-demo
	$(BIN)/python examples/demo.py

# Workers whose idle threads spin would take the cores from each other.
test: $(VENV)/installed-test
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

# On a CUDA device if there is one, and otherwise under Triton's interpreter. Linux only.
test-gpu: $(VENV)/installed-test
	$(BIN)/python -m pytest tests/gpu $(ARGS)

# Builds examples/downstream against the wheel. Needs a C++20 compiler and CMake; uses Bazel and nvcc if present.
test-cpp: $(VENV)/installed-test
	$(BIN)/python -m pytest tests/cpp -m builds $(ARGS)

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict --quiet

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra, so that the demo does not wait for the benchmarks' peers.
$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
