# Every target sets up what it needs in .venv. Pass options in ARGS: make test ARGS="-k recall".
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
BUILD_INPUTS := pyproject.toml Cargo.toml Cargo.lock tools/build_backend.py \
	$(shell find rust -name '*.rs' -o -name Cargo.toml)

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test stress lint bench installs
.PRECIOUS: .venv/has-%

demo: .venv/has-hardwon
	$(BIN)/python examples/demo.py

test: .venv/has-hardwon .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

stress: .venv/has-hardwon .venv/has-test
	$(BIN)/python -m pytest --stress -m stress $(ARGS)

lint: .venv/has-hardwon .venv/has-test .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

bench: .venv/has-hardwon .venv/has-bench-index
	$(BIN)/python -m benches.index $(ARGS)

installs: .venv/has-installs
	$(BIN)/python tools/check_installs.py

# Dependency groups need pip 25.1.
.venv/has-pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hardwon needs Python 3.11+")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	touch $@

.venv/has-hardwon: $(BUILD_INPUTS) .venv/has-pip
	$(PIP) --editable .
	touch $@

.venv/has-%: pyproject.toml .venv/has-pip
	$(PIP) --group $*
	touch $@
