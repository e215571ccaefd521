PYTHON ?= python3
PYTHON312 ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The tests run in a process for each core, up to four, with one thread in each.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
# $(call with_torch,FOLDER) makes an empty environment, and links the torch of .venv into it.
packages = "$$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
with_torch = $(BIN)/python -m venv --clear $(1) && \
	ln -s $(call packages,$(VENV))/*torch* $(call packages,$(1))

DEMO := --wants "living_area >= 1500" --epsilon 0

.PHONY: demo lab test test-slow test-llm test-arviz1 test-lowest lint docs notebooks refresh-notebooks wheel bench measure-reader

demo: $(READY)
	$(BIN)/palter audit palter/datasets/ames_sales.csv $(DEMO)

# Opens the notebooks. Only this computer can reach the server.
lab: $(READY) $(BIN)/jupyter-lab
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-lab --ip=127.0.0.1 notebooks

$(BIN)/jupyter-lab: | $(READY)
	$(BIN)/pip install -q -c constraints.txt jupyterlab

test: $(READY)
	$(PYTEST)

test-slow: $(READY)
	$(PYTEST) -m 'slow and not real_model'

# Downloads the entailment model and a small chat model, which it serves on loopback.
test-llm: $(READY) .venv-llm/.ready
	$(BIN)/pytest -q -m real_model

.venv-llm/.ready: | $(READY)
	$(call with_torch,.venv-llm)
	.venv-llm/bin/pip install -q -c constraints.txt 'transformers[serving]' pillow requests
	touch $@

# ArviZ 1.x goes in a folder that is read before the 0.x in .venv. It asks for Python 3.12, but its
# code also runs on 3.11.
ARVIZ1 := build/arviz1
test-arviz1: $(READY)
	rm -rf $(ARVIZ1)
	$(BIN)/pip install -q --target $(ARVIZ1) --no-deps --ignore-requires-python \
		'arviz>=1' arviz-base arviz-plots arviz-stats lazy-loader
	export PYTHONPATH=$(abspath $(ARVIZ1)) OMP_NUM_THREADS=1 && \
	$(BIN)/python -c 'import arviz; assert not arviz.__version__.startswith("0.")' && \
	$(BIN)/pytest -q tests/inference/fitting/test_arviz.py tests/io/test_saving.py

# The quick tests, with the lowest version of each dependency that pyproject.toml allows.
# On Linux that torch is a CUDA build, so .venv-lowest takes about 6 GB.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q uv nbformat pexpect pytest
	.venv-lowest/bin/uv pip install -q --python .venv-lowest --resolution lowest-direct \
		-e '.[dask,detect,llm,parquet,ratings,reader,widgets]'
	.venv-lowest/bin/pytest -q --ignore palter/evals --ignore tests/evals

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the site. Any warning, such as that of a broken link, is an error.
docs: $(READY)
	rm -rf site docs/reference/generated
	$(BIN)/sphinx-build -q -W --keep-going -c docs . site

# Runs the notebooks in full, two at a time, and leaves their files alone. refresh-notebooks stores the new
# outputs. The one that needs the entailment model is skipped if the hub is out of reach.
notebooks refresh-notebooks: $(READY)
	$(BIN)/python -c 'import palter; palter.EntailmentReader(cache=False).revision' || \
		{ skip=reading-a-listing; echo "Skipping $$skip, as its model cannot be had."; }; \
	ls notebooks/*.ipynb | grep -v "$${skip:-^$$}" | \
		OMP_NUM_THREADS=1 TQDM_DISABLE=1 PATH="$(abspath $(BIN)):$$PATH" xargs -n 1 -P 2 \
		$(BIN)/jupyter execute --timeout=900 $(if $(findstring refresh,$@),--inplace)

# Builds the wheel, and audits both of its Ames tables in a folder outside the checkout.
wheel: $(READY)
	rm -rf dist && $(BIN)/python -m build --wheel
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(call with_torch,"$$scratch/env") && \
	"$$scratch/env/bin/pip" install -q --no-compile -c constraints.txt dist/*.whl && \
	(cd "$$scratch" && env/bin/palter audit && test -s palter-audit/report.html && \
	env/bin/palter audit env/lib/*/site-packages/palter/datasets/ames_sales.csv $(DEMO))

# Runs every benchmark, and fails at the end if any missed its target.
bench: $(READY) $(foreach peer,pyagrum pgmpy pyro-ppl memo-lang numpyro,.venv-$(peer)/.ready)
	status=0; for each in benchmarks/*.py; do $(BIN)/python $$each || status=1; done; exit $$status

# How well the entailment reader reads. The first run takes about 10 CPU minutes.
measure-reader: $(READY)
	$(BIN)/python benchmarks/reader/measure.py

# Each peer has an environment of its own. memo needs Python 3.12.
.venv-%/.ready:
	$(if $(findstring memo,$*),$(PYTHON312),$(PYTHON)) -m venv .venv-$*
	.venv-$*/bin/pip install -q -c constraints.txt $* numpy
	touch $@

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
