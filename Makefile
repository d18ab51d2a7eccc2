# Ray and ale-py, which the tests need, have no build for a Python newer than this one. `make run` works on those too.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip install --quiet --constraint constraints.txt
# The tests start hundreds of processes, which would each compile the sources again without their bytecode.
PYTEST := PYTHONDONTWRITEBYTECODE= "$(BIN)/pytest" --numprocesses 2 --dist loadfile
NPM := cd frontend/component && PATH="$(BIN):$$PATH" PYTHON=python npm
APT_INSTALL = { [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release && apt-get update -qq && \
	DEBIAN_FRONTEND=noninteractive apt-get install -qq $(1) fonts-dejavu-core >/dev/null; }

# Installing also bundles the live charts, so their sources count.
PACKAGE := pyproject.toml constraints.txt $(shell find frontend/component/src frontend/component/package*.json -type f)

.PHONY: run install test test-slow test-all test-install test-docker lint generate bench browser firefox

run: .venv/runtime.stamp
	"$(BIN)/streamx" up $(ARGS)

install: .venv/dev.stamp

test: .venv/dev.stamp browser
	$(PYTEST) -m "not slow and not install" $(ARGS)

test-slow: .venv/dev.stamp browser firefox
	$(PYTEST) -m "slow and not install" $(ARGS)

test-all: .venv/dev.stamp browser firefox
	$(PYTEST) -m "not install" $(ARGS)

test-install: .venv/dev.stamp browser
	"$(BIN)/pytest" tests/install $(ARGS)

test-docker: .venv/dev.stamp browser
	"$(BIN)/pytest" -rs tests/docker $(ARGS)

lint: .venv/dev.stamp frontend/component/node_modules/.package-lock.json
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	$(NPM) run check
	"$(BIN)/python" docs/generate.py --check

generate: .venv/dev.stamp frontend/component/node_modules/.package-lock.json
	"$(BIN)/python" -m streamx_core.agents.built_in
	$(NPM) run protocol
	"$(BIN)/python" docs/generate.py

bench: .venv/bench.stamp browser
	"$(BIN)/python" -m benchmarks $(ARGS)

# The Chromium on PATH; else Debian's, for root; else Playwright's own.
browser: .venv/dev.stamp
	@command -v chromium >/dev/null || $(call APT_INSTALL,chromium) || "$(BIN)/playwright" install chromium

# The Firefox on PATH; else Debian's, for root. Its test is skipped without one, except in CI.
firefox:
	@[ -n "$$STREAMX_FIREFOX" ] || command -v firefox-esr >/dev/null || command -v firefox >/dev/null || \
	$(call APT_INSTALL,--no-install-recommends firefox-esr) || \
	{ echo "Firefox was not found. Install it, or set STREAMX_FIREFOX to its executable."; [ -z "$$CI" ]; }

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: $(PACKAGE) | .venv/pyvenv.cfg
	@echo "Installing into .venv. The first time takes a minute or two."
	$(PIP) --editable ".[mujoco]"
	@touch $@

.venv/dev.stamp: $(PACKAGE) | .venv/pyvenv.cfg
	@echo "Installing into .venv, with the test tools. The first time takes a few minutes."
	$(PIP) --editable ".[dev]"
	$(PIP) --no-deps dm-control
	@touch .venv/runtime.stamp $@

.venv/bench.stamp: .venv/dev.stamp
	$(PIP) --editable ".[bench]"
	@touch $@

frontend/component/node_modules/.package-lock.json: frontend/component/package-lock.json | .venv/dev.stamp
	$(NPM) ci --no-audit --no-fund
