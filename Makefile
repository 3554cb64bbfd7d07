# Every target installs what it needs: a virtual environment in .venv, and Julia if there is none.

PYTHON := $(CURDIR)/.venv/bin/python
export PYTHON
# Nothing here needs Julia's registry.
export JULIA_PKG_OFFLINE ?= true
export PYTHON_JULIAPKG_OFFLINE ?= yes

# Installs and precompiles if need be, and prints the path of the Julia in use.
WITH_JULIA = JULIA=$$($(PYTHON) -m batched_linalg setup) && export JULIA &&

.PHONY: demo test test-all test-slow lint bench fuzz core simulator test-python test-julia test-gpu-abi
.PHONY: test-gpu-sim test-gpu-sim-python test-gpu-sim-julia wheel test-wheel
.PHONY: test-gpu-sim-suite test-gpu-sim-devices test-versions

demo: .venv/installed
	$(PYTHON) -m benchmarks.demo

TWO_AT_A_TIME = $(MAKE) --jobs=2 --output-sync=target

# What needs no core runs while that compiles, and then the longest first.
test: .venv/installed
	$(TWO_AT_A_TIME) core lint test-python test-julia

test-all: test
	$(TWO_AT_A_TIME) test-slow test-gpu-sim-suite test-gpu-sim-devices test-gpu-sim-julia

lint: .venv/installed-dev
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

test-python: core .venv/installed-dev
	$(WITH_JULIA) $(PYTHON) -m pytest -q -m 'not slow'

test-slow: core .venv/installed-dev
	$(WITH_JULIA) $(PYTHON) -m pytest -q -m slow
	$(JULIA_TESTS) slow

JULIA_TESTS = $(WITH_JULIA) "$$JULIA" --project -O0 --threads=2 --startup-file=no julia/test/runtests.jl

test-julia: core
	$(JULIA_TESTS) quick

test-gpu-sim: test-gpu-sim-python test-gpu-sim-julia

test-gpu-sim-python: test-gpu-sim-devices test-gpu-sim-suite

test-gpu-sim-devices: core simulator
	$(PYTHON) -m pytest -q tests/gpu_sim

test-gpu-sim-suite: core simulator
	$(PYTHON) -m pytest -q tests --backends gpu_sim.backends

test-gpu-sim-julia: core simulator
	$(WITH_JULIA) "$$JULIA" --project -O0 --startup-file=no tests/gpu_sim/runtests.jl

simulator: .venv/installed-dev
	$(PYTHON) tests/gpu_sim/build.py >/dev/null

test-gpu-abi: core .venv/installed-dev
	$(WITH_JULIA) tests/gpu_abi/run.sh

wheel: .venv/installed-wheel
	PATH="$(CURDIR)/.venv/bin:$$PATH" $(PYTHON) tools/wheel/build.py

# All Python tests, on the wheel. WHEEL names one that is built already, PYTHON a Python that has
# the tests' packages, and ONLY picks tests. With the first two, nothing is downloaded.
test-wheel: export PYTHONPATH := $(CURDIR)/build/wheel/site$(PYTHONPATH:%=:%)
test-wheel: export BATCHED_LINALG_RUNTIME := bundled
test-wheel: $(if $(filter file,$(origin PYTHON)),.venv/installed-dev)
	rm -rf build/wheel/site
	$(if $(WHEEL),,$(MAKE) wheel)
	$(PYTHON) -m pip install --quiet --no-deps --target build/wheel/site $(or $(WHEEL),dist/*manylinux*.whl)
	$(PYTHON) -m pytest -q $(ONLY)
	$(if $(ONLY),,$(PYTHON) -m pytest -q tests/gpu_sim)
	$(if $(ONLY),,$(PYTHON) -m pytest -q tests --backends gpu_sim.backends)

# The Python tests on the oldest and the newest libraries, which tests/versions lists. Each set has an
# environment in build/versions. VERSIONS picks one, and ONLY picks tests.
VERSIONS = oldest newest
PYTHON_oldest = python3.11
PYTHON_newest = python3.13

test-versions: $(VERSIONS:%=test-versions-%)

test-versions-%:
	$(PYTHON_$*) -m venv build/versions/$*
	build/versions/$*/bin/pip install --quiet --upgrade --editable '.[test]' -r tests/versions/$*.txt
	build/versions/$*/bin/pip list | grep -iE '^(numpy|torch|jax|physics.tenpy|symmray) '
	JULIA=$$(build/versions/$*/bin/python -m batched_linalg setup) && export JULIA && \
		build/versions/$*/bin/python -m pytest -q $(ONLY)

# MATRICES says how many, and SEED where to start.
fuzz: core
	$(WITH_JULIA) "$$JULIA" --project -O1 --startup-file=no julia/test/fuzz.jl $(or $(MATRICES),50000000) $(or $(SEED),1)

bench: core .venv/installed-dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(PYTHON) -m benchmarks.compare

core: .venv/installed
	$(PYTHON) -m batched_linalg setup

# ALSO_INSTALL adds requirements, such as an older NumPy.
.venv/installed: pyproject.toml
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --editable . $(ALSO_INSTALL:%='%')
	touch $@

.venv/installed-wheel: .venv/installed
	$(PYTHON) -m pip install --quiet --editable '.[wheel]'
	touch $@

.venv/installed-dev: .venv/installed
	$(PYTHON) -m pip install --quiet --editable '.[dev]' $(ALSO_INSTALL:%='%')
	touch $@
