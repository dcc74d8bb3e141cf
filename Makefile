PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint fuzz

demo: .venv/.has-examples
	$(BIN)/python examples/cluster.py

test: .venv/.has-examples .venv/.has-dev
	$(BIN)/python -m pytest -n 2

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long run of generated programs. For a shorter one: make fuzz FUZZ="--programs 500 --crosschecked 10"
fuzz: .venv/.has-dev
	PYTHONPATH=tests $(BIN)/python -m crosscheck.fuzz $(FUZZ)

# pip comes last, so a set-up that failed halfway is run again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Indicial needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

# Installs the package with one of its extras, and again whenever the dependencies change.
.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
