# Every target sets up what it needs; see scripts/. Downloads go to $STOPLOG_CACHE, by default ~/.cache/stoplog.

CARGO := scripts/with-rust cargo
PYTHON := scripts/with-python
SERVERS := scripts/with-servers
BINARY := $(or $(CARGO_TARGET_DIR),target)/debug/stoplog
JOBS ?= 3

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build release demo lint lint-rust lint-scripts test test-rust test-cluster kafka

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build the dev binary
	$(CARGO) build --workspace --locked

release: ## Build the optimised binary
	$(CARGO) build --workspace --locked --release

demo: ## Run a cluster, kill parts of it and count the rows; ARGS go to `stoplog demo`
	@echo "==> Building Stoplog. The first build takes several minutes; later ones take seconds." >&2
	@$(CARGO) build --workspace --locked
	@echo "==> Starting the demo" >&2
	@"$(BINARY)" demo $(ARGS)

lint: lint-scripts lint-rust ## Check formatting, lints and types

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

lint-scripts:
	$(PYTHON) ruff check
	$(PYTHON) ruff format --check
	$(PYTHON) mypy --strict tests/cluster/harness $(if $(wildcard bench/*.py bench/*/*.py),bench)
	$(PYTHON) shellcheck --external-sources .ci/run scripts/*

test: test-rust test-cluster ## Run every test

test-rust: ## Run the Rust tests
	$(CARGO) test --workspace --locked

# --all-targets selects the features that `cargo test` does, so that no dependency is built twice.
test-cluster: ## Run the whole-cluster tests, JOBS at a time; ARGS go to pytest
	$(CARGO) build --workspace --all-targets --locked
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" $(SERVERS) pytest -n $(JOBS) $(ARGS)

kafka: ## Keep a test broker running, for many test runs to share
	PYTHONPATH=tests/cluster $(SERVERS) python -m harness kafka $(ARGS)
