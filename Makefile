PYTHON ?= python3
VENV ?= .venv
CUDA ?= cuda13
BIN := $(VENV)/bin

.PHONY: demo test lint gpu-check asl2000

demo: $(VENV)/.installed
	$(BIN)/jslr train --config demo
	$(BIN)/jslr evaluate runs/demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu-check: $(VENV)/.installed-gpu
	$(BIN)/python tools/gpu_check.py

asl2000: $(VENV)/.installed
	$(BIN)/jslr prepare "$(WLASL)" --out data/wlasl --extractor mediapipe --overwrite
	$(BIN)/python tools/merge_val.py data/wlasl --out data/asl2000
	$(BIN)/jslr train --config asl2000
	$(BIN)/jslr export runs/asl2000 --half --out jslr/shipped/asl2000.jslr

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "jslr needs Python 3.11 or later; try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-gpu: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA),baseline]'
	@touch $@ $(VENV)/.installed
