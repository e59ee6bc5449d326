# Needs make and any python3. uv then finds or downloads the Python of .python-version, and installs into .venv.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
UV := .tools/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt
COMPILE_KERNELS := -m whyldr.library.compilation

.PHONY: demo install test test-fast lint constraints

demo: $(VENV)/.installed
	$(BIN)/whyldr demo $(ARGS)

# Installs the `whyldr` command into ~/.local/bin, with an environment of its own.
install: | $(UV)
	$(UV) tool install --reinstall-package whyldr --compile-bytecode --python $(PYTHON_VERSION) --constraints constraints.txt .
	"$$($(UV) tool dir)/whyldr/bin/python" $(COMPILE_KERNELS)

# The source and the kernels are compiled first, or each process that a test starts might compile them.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q app
	$(BIN)/python $(COMPILE_KERNELS)
	$(BIN)/pytest --numprocesses 2 $(SELECTION) $(ARGS)

# The tests that need neither Neo4j nor a browser.
test-fast: SELECTION := -m "not server"
test-fast: test

lint: $(VENV)/.installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/oxlint --deny-warnings app/whyldr/console

# Keeps the pins that still fit pyproject.toml. ARGS=--upgrade moves them all.
constraints: | $(UV)
	$(UV) pip compile --quiet --universal --python-version $(PYTHON_VERSION) --all-extras --no-emit-package whyldr \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml $(ARGS)

# Outside the checkout, as pyenv refuses to start python3 where .python-version names a version that it lacks.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
