PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-rest test-gpu check-gpu lint fuzz bench

demo: .venv/.has-examples
	$(BIN)/python examples/cluster.py

test: .venv/.has-examples .venv/.has-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not thorough"

# What that leaves out: the slowest tests, and the rest of the long sweeps.
test-rest: .venv/.has-examples .venv/.has-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m thorough

# Needs an NVIDIA GPU. It installs CuPy and JAX for CUDA 12, or with CUDA=13 for that.
CUDA ?= 12
test-gpu: .venv/.has-dev .venv/.has-cuda$(CUDA:12=)
	$(BIN)/python -m pip install --quiet "jax[cuda$(CUDA)]"
	$(MAKE) check-gpu PYTHON=$(BIN)/python

# The same, for a Python that has them already.
check-gpu:
	INDICIAL_TEST_GPU=1 $(PYTHON) -m pytest -n auto --maxprocesses 8 -k "not emulator" \
		tests/cuda tests/crosscheck
	$(PYTHON) benchmarks/gpu.py --size large
	$(PYTHON) benchmarks/gpu.py

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the tables and the chart of docs/performance.md. It needs an idle machine.
bench: .venv/.has-examples .venv/.has-bench
	$(BIN)/python benchmarks/report.py

# The long runs of generated programs. For shorter ones:
#   make fuzz FUZZ="--programs 500 --singular 50 --crosschecked 10" PLAIN="--programs 500" \
#     COMPLEX="--programs 100" NESTS="--programs 100"
fuzz: .venv/.has-dev
	PYTHONPATH=tests $(BIN)/python -m crosscheck.fuzz $(FUZZ)
	PYTHONPATH=tests $(BIN)/python -m reading.fuzz $(PLAIN)
	PYTHONPATH=tests $(BIN)/python -m complexes.fuzz $(COMPLEX)
	PYTHONPATH=tests $(BIN)/python -m nests.fuzz $(NESTS)

# pip comes last, so a set-up that failed halfway is run again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "Indicial needs Python 3.11 to 3.14. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

# Installs the package with one of its extras, and again whenever the dependencies change.
.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
