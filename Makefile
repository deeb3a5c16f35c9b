PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -c constraints.txt -e

.PHONY: demo test test-all lint

demo: $(VENV)/.has-rl
	$(BIN)/python -m rl train PPO --env CartPole-v1 --workers 2 --seed 0 \
		--stop-reward 475 --stop-steps 200000

test: $(VENV)/.has-all
	$(BIN)/python -m pytest -m "not slow"

test-all: $(VENV)/.has-all
	$(BIN)/python -m pytest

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
