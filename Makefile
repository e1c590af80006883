PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-slow test-all lint lock

demo: $(INSTALLED)
	$(BIN)/crypte demo

# PYTEST_ARGS=--random-order shuffles the tests, file by file, and prints its seed.
# The tests start hundreds of processes. None should compile the source, or spin idle threads.
test: MARKED := not slow
test-slow: MARKED := slow
test-all: MARKED :=
test test-slow test-all: $(INSTALLED)
	$(BIN)/python -m compileall -q analytics_server client common csp_server
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "$(MARKED)" $(PYTEST_ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(INSTALLED): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# Needs uv. Add LOCK=--upgrade to move to the newest versions.
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.15 \
	--no-annotate --custom-compile-command "make lock" $(LOCK)
lock:
	$(COMPILE) --output-file requirements/runtime.txt
	$(COMPILE) --extra dask --extra postgres --extra s3 --constraint requirements/runtime.txt \
		--output-file requirements/cluster.txt
	$(COMPILE) --extra dev --constraint requirements/cluster.txt --output-file requirements/dev.txt
