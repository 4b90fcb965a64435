PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench coverage examples install-check

demo: $(VENV)/.runtime
	@test -d build/demo || $(BIN)/calibrant example cooling build/demo
	$(BIN)/calibrant run build/demo/study.toml

test: lint
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

bench: $(VENV)/.development
	$(BIN)/python benchmarks/speed.py $(WORKLOADS)
	$(BIN)/python benchmarks/operations.py

coverage: $(VENV)/.development
	$(BIN)/python benchmarks/interval_coverage.py

examples: $(VENV)/.development
	$(BIN)/python docs/examples/redraw.py $(DATA)

install-check:
	.ci/install-check

$(VENV)/.runtime: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.development: $(VENV)/.runtime
	$(BIN)/python -m pip install -q -e ".[chemistry,cluster]" --group dev
	touch $@
