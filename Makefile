# Needs only Python 3.11 or later, and make. PYTHON=python3.13 picks another.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-long test-ml test-packaging lint bench

demo: $(VENV)/.base
	$(BIN)/python docs/examples/demo.py docs/tutorial.md demo
	@echo; echo "Open demo/release/report.html"

test: $(VENV)/.dev
	$(BIN)/pytest

# Many more crashes, tamperings, fuzzed inputs and model runs.
test-long: $(VENV)/.dev
	EVLOG_TEST_LEVEL=long $(BIN)/pytest

# Real torchrun, Trainer and Lightning jobs. It installs PyTorch.
test-ml: $(VENV)/.ml-tests
	$(BIN)/pytest tests/ml

# Installs the wheel, the sdist and a git URL in new environments.
test-packaging: $(VENV)/.dev
	$(BIN)/pytest tests/packaging

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# An editable install would slow the command's start, so this one is real.
bench: $(VENV)-bench/pyvenv.cfg
	$(VENV)-bench/bin/pip install --quiet ".[dev]"
	$(VENV)-bench/bin/pytest tests/benchmarks --benchmark-columns=median,rounds $(ONLY)

%/pyvenv.cfg:
	$(PYTHON) -m venv $*

$(VENV)/.base: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(VENV)/.ml-tests: $(VENV)/.dev
	$(BIN)/pip install --quiet --editable ".[ml-tests]"
	touch $@
