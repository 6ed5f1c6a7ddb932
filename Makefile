PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

.PHONY: run demo test lint constraints

# Options go in ARGS, as in: make run ARGS="--port 9000"
run: .venv/.installed
	@exec $(BIN)/armwise serve $(ARGS)

demo: .venv/.installed
	@$(BIN)/armwise demo $(ARGS)

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --num-workers 2

# Pin the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv/pins
	.venv/pins/bin/pip install --quiet -e '.[dev]'
	.venv/pins/bin/pip freeze --exclude-editable > constraints.txt
	rm -r .venv/pins

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Armwise needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch .venv/.installed $@
