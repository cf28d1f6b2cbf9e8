PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal -rs
# pip would compile on one core. Some packages ship files for newer Pythons, which fail harmlessly.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/tests/' .venv/lib dqn_runner 2>/dev/null || true
RELEASE := c1ea074
RESOLUTION_oldest := lowest-direct
RESOLUTION_newest := highest
CORE_TESTS := $(addprefix tests/,agents config formats kernels learning networks replay storage training)

.PHONY: run test test-quick test-versions test-oldest test-newest lint bench gpu-check gpu-venv results dressed logged behaviour

run: .venv/.run
	$(BIN)/dqn-run $(ARGS)

test: lint
	$(PYTEST) $(ARGS)

test-quick: lint
	$(PYTEST) -m 'not slow' $(CORE_TESTS) $(ARGS)

# The core tests, on the two ends of the ranges in pyproject.toml. Each end takes PyPI's PyTorch, of several GB.
test-versions: test-oldest test-newest

test-oldest test-newest: test-%: .venv/.uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/$*
	$(BIN)/uv pip install --quiet --python .venv/$* --exact --upgrade --resolution $(RESOLUTION_$*) --editable . --group core-tests
	.venv/$*/bin/pytest --numprocesses 2 --dist worksteal $(CORE_TESTS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench .venv/.rejax .venv/$(RELEASE)
	$(INSTALL) --no-deps d3rlpy==2.8.1  # it asks for an older Gymnasium than it needs
	$(BIN)/python -m benchmarks.speed --release .venv/$(RELEASE) $(ARGS)

# It runs in $(PYTHON)'s own environment if that has all it needs, and otherwise in one laid over it.
gpu-check:
	@python=$(PYTHON); $$python -c 'import dqn_runner.conf, stable_baselines3, xdist' 2>/dev/null \
		|| { $(MAKE) gpu-venv && python=.venv/gpu/bin/python; } \
	&& $$python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch sees no CUDA device.")' \
	&& { $$python -m pytest --numprocesses auto --maxprocesses 8 tests/training/test_cuda*.py -k 'not pretended'; \
		tests=$$?; $$python -m benchmarks.gpu && exit $$tests; }

results: .venv/.dev .venv/.bench
	$(INSTALL) --no-deps flappy-bird-gymnasium  # it asks for pygame, and runs on the pygame-ce that is there
	$(BIN)/python -m benchmarks.learning $(ARGS)

dressed: .venv/.dev
	$(BIN)/python -m benchmarks.dressed $(ARGS)

behaviour: .venv/.dev
	$(INSTALL) --no-deps bsuite==0.3.6 dm_env dm-tree immutabledict absl-py termcolor scikit-image lazy_loader  # without its plotting
	$(BIN)/python -m benchmarks.behaviour $(ARGS)

logged: .venv/.dev
	$(INSTALL) --no-deps icu-sepsis==2.0.1
	$(BIN)/python -m benchmarks.logged $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.uv: | $(BIN)/python
	$(INSTALL) uv
	touch $@

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	$(COMPILE)
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	$(COMPILE)
	touch $@ .venv/.run

.venv/$(RELEASE): | $(BIN)/python
	git archive --prefix=$(RELEASE)/ $(RELEASE) dqn_runner conf | tar -x -C .venv
	mv $@/conf $@/dqn_runner/conf

# It sees $(PYTHON)'s packages, so a PyTorch that is there is neither replaced nor fetched again.
gpu-venv:
	$(PYTHON) -m venv --clear .venv/gpu
	$(PYTHON) -c 'import site; print(*site.getsitepackages(), site.getusersitepackages(), sep="\n")' \
		> "$$(.venv/gpu/bin/python -c 'import site; print(site.getsitepackages()[0])')/outer.pth"
	.venv/gpu/bin/python -m pip install --quiet --editable . stable-baselines3 pytest-xdist

# Gymnax asks for an older JAX and Gymnasium than it needs, so Rejax has an environment of its own.
.venv/.rejax: | $(BIN)/python
	$(PYTHON) -m venv .venv/rejax
	.venv/rejax/bin/pip install --quiet jax==0.10.2 flax optax distrax chex gymnasium matplotlib seaborn
	.venv/rejax/bin/pip install --quiet --no-deps rejax==0.1.3 gymnax==0.0.9
	touch $@
