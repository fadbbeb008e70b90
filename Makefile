# PYTHON makes the environment: 3.11 or later. 3.12 gets the faster JAX.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Containers often set this, and each process of the tests would then compile JAX's source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs quickstart test test-slow test-quick lint gpu-compile gpu-bundle gpu-check

quickstart: $(VENV)/.installed
	$(BIN)/icsl train --config demo --workdir runs/demo
	$(BIN)/icsl predict runs/demo "fly to San Jose" "Book a Thai place for 4 at 7:30pm." "Is it cold in Köln tomorrow?"

PYTEST = $(BIN)/python -m pytest -n 2 --dist worksteal

test: $(VENV)/.installed-test
	$(PYTEST) -m "$(if $(filter 1,$(SLOW)),,not slow and )not large"

# The notebook, the benchmarks' rehearsals, the recurrent baselines, Slurm and most runs on several hosts.
test-slow: $(VENV)/.installed-test
	$(PYTEST) -m "slow and not large"

# The oracles, the readers, the released fixtures and the runs that they need, in under 3 minutes.
QUICK = tests/data tests/metrics tests/model tests/released tests/report tests/inference \
	tests/test_atomic.py tests/test_bio.py tests/test_config.py tests/test_labels.py \
	tests/training/test_optimizer.py tests/training/test_tag_parts.py
test-quick: $(VENV)/.installed-test
	$(PYTEST) $(QUICK) -m "not slow and not large" \
		-k "not real_encoder and not four_devices"

docs: $(VENV)/.installed
	$(BIN)/python docs/write_keys.py

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs no GPU. Its own environment keeps JAX's CUDA plugin out of the usual one.
GPU_COMPILE_VENV ?= .venv-gpu-compile
gpu-compile:
	$(MAKE) --no-print-directory VENV=$(GPU_COMPILE_VENV) $(GPU_COMPILE_VENV)/.installed-gpu-compile
	$(GPU_COMPILE_VENV)/bin/python -m benchmarks.gpu_compile $(if $(filter 1,$(FULL)),--full)

# Its own small environment, since gpu-check would take a .venv for the one that sees the GPU.
gpu-bundle:
	$(PYTHON) -m venv .venv-gpu-bundle
	.venv-gpu-bundle/bin/python -m pip install --quiet --no-compile filelock huggingface_hub packaging
	.venv-gpu-bundle/bin/python -m benchmarks.gpu_bundle

# Installs nothing, so that it works offline. docs/devices.md says what it needs.
CHECK_PYTHON = $(or $(if $(filter command,$(origin PYTHON)),,$(wildcard $(BIN)/python)),$(PYTHON))
gpu-check:
	$(CHECK_PYTHON) -m benchmarks.bundled -m benchmarks.gpu_check $(STAGES) $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Compiling every module of every library takes longer than the rest of the install.
$(VENV)/.installed: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.installed-%: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
