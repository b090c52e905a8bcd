PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# A worker for each core. Threads within them would only fight each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup \
	--no-loadscope-reorder

.PHONY: demo install install-gpu stack test test-slow test-gpu lint format constraints

demo: install ## Run the whole pipeline on the ORL faces
	$(BIN)/facewright demo

install: $(VENV)/.demo ## Install into .venv

install-gpu: install ## Replace ONNX Runtime by its CUDA build
	$(BIN)/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(INSTALL) "onnxruntime-gpu[cuda,cudnn]==$$(sed -n 's/^onnxruntime==//p' constraints.txt)"

stack: $(VENV)/.servers ## Serve PostgreSQL, S3, MLflow, Prefect and a worker on loopback
	$(BIN)/facewright stack

test: $(VENV)/.dev ## Run the tests
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev ## Run the tests that start servers, several nodes or further pipelines
	$(PYTEST) -m slow

test-gpu: $(VENV)/.dev install-gpu ## Check and time all that runs on a GPU
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python benchmarks/gpu.py

lint: $(VENV)/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## Format the code, and rewrite the table of settings
	$(BIN)/python docs/settings_table.py
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

constraints: $(VENV)/.dev ## Pin what is installed now
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra.
$(VENV)/.demo $(VENV)/.dev $(VENV)/.servers: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV). The first time takes a few minutes."
	$(INSTALL) --editable ".[$(subst .,,$(@F))]"
	@# The tests compare against insightface, whose own requirements would replace headless OpenCV.
	$(if $(filter .dev,$(@F)),$(INSTALL) --no-deps insightface)
	@touch $@
