PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -c constraints.txt -e
JOBS ?= auto
PYTEST := -m pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder

# The folders whose tests need neither rl nor torch.
NEED_RL := tests/bench/ tests/release/ tests/rl/ tests/support/
TESTS ?= $(filter-out $(NEED_RL),$(sort $(dir $(wildcard tests/*/__init__.py))))
VERSION ?= 3.14
OTHER := .pythons/$(VERSION)

# The tests start hundreds of Python processes. Without cached bytecode miniray's start takes
# twice the CPU time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-all test-miniray test-python lint

demo: $(VENV)/.has-rl
	$(BIN)/python -m rl train PPO --env CartPole-v1 --workers 2 --seed 0 \
		--stop-reward 475 --stop-steps 200000

check: $(VENV)/.has-all
	$(MAKE) -j2 lint test-miniray

test: $(VENV)/.has-all
	$(BIN)/python $(PYTEST) -m "not slow"

test-all: $(VENV)/.has-all
	$(BIN)/python $(PYTEST)

test-miniray: $(VENV)/.has-all
	RUNTIME=miniray,local $(BIN)/python $(PYTEST) -m "not slow" $(TESTS)

test-python: $(OTHER)/.has-miniray
	RUNTIME=miniray,local $(OTHER)/bin/python $(PYTEST) -m "not slow" $(TESTS)

lint: $(VENV)/.has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo does without Ray and the developer tools, so it has a lighter install of its own.
$(VENV)/.has-rl: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[rl]'
	touch $@

$(VENV)/.has-all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[rl,plot,ray,dev]'
	touch $@ $(VENV)/.has-rl

$(BIN)/python:
	$(PYTHON) -m venv --clear $(VENV)

$(OTHER)/.has-miniray: pyproject.toml constraints.txt | $(OTHER)/bin/python
	$(OTHER)/bin/python -m pip install -q -c constraints.txt -e . \
		numpy psutil pytest pytest-asyncio pytest-cov pytest-timeout pytest-xdist
	touch $@

$(OTHER)/bin/python:
	@command -v micromamba >/dev/null || { \
		echo "test-python needs micromamba on PATH, to install Python $(VERSION)" >&2; exit 1; }
	micromamba create -q -y -p $(CURDIR)/$(OTHER) -c conda-forge python=$(VERSION) pip
