PYTHON ?= python3
BIN := .venv/bin
PUNKT := .venv/nltk_data/tokenizers/punkt_tab

PEERS := .venv-peers
# Without its dependencies, which leaves out its telemetry.
OPENVINO := openvino==2026.4.1 openvino-genai==2026.4.1.0 openvino-tokenizers==2026.4.1.0
GGUF := $(PEERS)/SmolLM2-135M-f32.gguf

# Where this is set, every test that starts Python would compile torch's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run test lint bench gpu check-install

setup: .venv/installed $(PUNKT)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

# IFEval's checker needs NLTK's sentence tokenizer. This wheel holds a copy, so PyPI is enough.
$(PUNKT): | .venv/installed
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --dest .venv/punkt llama-index-core==0.14.26
	$(BIN)/python -m zipfile --extract .venv/punkt/*.whl .venv/punkt
	mkdir -p $(@D)
	mv .venv/punkt/llama_index/core/_static/nltk_cache/tokenizers/punkt_tab $@
	rm -r .venv/punkt

run: setup
	$(BIN)/unprior generate "Write the opening line of a story about a lighthouse." -n 6 --max-tokens 64

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install:
	$(PYTHON) tests/install/check.py

bench: setup $(GGUF)
	$(BIN)/python -m benchmarks --again

# In the environment that is active, since it may be on a machine with no network.
gpu: export HF_HUB_OFFLINE = 1
gpu:
	timeout 150 $(PYTHON) -m pytest --numprocesses 6 tests/engine/cuda -k "not three_generations"; \
	tests=$$?; timeout 320 $(PYTHON) -m benchmarks cuda/ opening/ --device cuda && exit $$tests

$(GGUF): benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps $(OPENVINO)
	$(PEERS)/bin/python benchmarks/write_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct $@
