PYTHON ?= python3
BIN := .venv/bin
# Bounds checks on, and less optimisation, since compiling is most of those tests' time.
CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 NUMBA_LOOP_VECTORIZE=0
# Compiling all of PyTorch doubles the time to install, so modules are compiled as they are first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long test-oldest lint docs results deep-results baselines bench

run: .venv/.run
	$(BIN)/seqtask run two-task --out results/two-task --overwrite

test: .venv/.dev
	$(CHECKED) $(BIN)/pytest -q -n auto -m "not optimised and not long"
	$(BIN)/pytest -q -n auto -m "optimised and not long"

test-long: .venv/.dev .venv-tianshou/.ready
	$(BIN)/pytest -q -n auto -m long -k "not tianshou"
	.venv-tianshou/bin/pytest -q tests/wrappers/test_other_libraries.py -k tianshou

# Every dependency at its declared lower bound. The manual's tests are left out, since River needs newer ones.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install -q --no-compile -c constraints.txt -e . $$($(PYTHON) tests/lower_bounds.py) \
		array-api-compat hypothesis openpyxl pytest pytest-xdist sb3-contrib
	.venv-oldest/bin/pytest -q -n auto --ignore tests/manual -k "not programs_in_the_manual"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/check-jsonschema --builtin-schema vendor.github-workflows .github/workflows/*.yml

docs: .venv/.dev
	$(BIN)/sphinx-build -q -E --fail-on-warning docs build/site

results: .venv/.dev
	$(BIN)/python -m tests.manual.generated

deep-results: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/deep_rl.py

baselines: .venv/.dev
	$(BIN)/python benchmarks/baselines.py --workers $$(getconf _NPROCESSORS_ONLN)
	$(BIN)/python -m tests.manual.generated benchmark

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Tianshou needs pandas 2, so it has an environment of its own.
.venv-tianshou/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-tianshou
	.venv-tianshou/bin/pip install -q --no-compile -c constraints.txt -e . hypothesis pytest "tianshou>=2.1"
	touch $@

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q --no-compile -c constraints.txt -e ".[dev]"
	touch $@ .venv/.run
