# Every target sets up what it needs; see scripts/. Downloads go to $STOPLOG_CACHE, by default ~/.cache/stoplog.

CARGO := scripts/with-rust cargo
PYTHON := scripts/with-python
SERVERS := scripts/with-servers
BINARY := $(or $(CARGO_TARGET_DIR),target)/debug/stoplog
JOBS ?= 3
TYPED_READERS := tests/readers/engines tests/readers/lakes.py tests/readers/samples.py
# The release that a cluster is upgraded from.
RELEASED := 0.1.0

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build release dist demo lint lint-console lint-deploy lint-rust lint-scripts test test-rust test-cluster test-brokers test-catalogs test-debezium test-faults test-slow test-stores test-readers test-released released chaos fuzz bench sim sim-breaks kafka

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build the dev binary
	$(CARGO) build --workspace --locked

release: ## Build the optimised binary
	$(CARGO) build --package stoplog --locked --release

dist: release ## Pack the optimised binary into a tarball in dist/
	scripts/dist "$(or $(CARGO_TARGET_DIR),target)/release/stoplog" dist

demo: ## Run a cluster, kill parts of it and count the rows; ARGS go to `stoplog demo`
	@echo "==> Building Stoplog. The first build takes several minutes; later ones take seconds." >&2
	@$(CARGO) build --package stoplog --locked --profile demo
	@echo "==> Starting the demo" >&2
	@"$(BINARY:%/debug/stoplog=%/demo/stoplog)" demo $(ARGS)

lint: lint-scripts lint-console lint-deploy lint-rust ## Check formatting, lints, types, licences and deploy/

lint-console:
	cd coordinator/console && ../../scripts/with-node biome check --error-on-warnings
	scripts/with-node tsc --project coordinator/console

lint-deploy:
	scripts/with-rust $(PYTHON) python deploy/licenses.py
	scripts/tool promtool check rules deploy/prometheus/alerts.yml
	scripts/tool promtool test rules deploy/prometheus/alerts.test.yml
	scripts/tool helm lint --strict deploy/helm/stoplog
	scripts/tool docker-compose --file deploy/compose.yml config --quiet

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

lint-scripts:
	$(PYTHON) ruff check
	$(PYTHON) ruff format --check
	$(PYTHON) mypy --strict deploy tests/cluster/harness tests/sim/breaks.py tests/chaos $(TYPED_READERS) $(if $(wildcard bench/*.py bench/*/*.py),bench)
	$(PYTHON) shellcheck --external-sources .ci/run scripts/* bench/with-peers

test: test-rust test-cluster ## Run the tests that CI runs

test-rust: ## Run the Rust tests
	$(CARGO) test --workspace --locked

released:
	scripts/released $(RELEASED)

test-cluster: released ## Run the whole-cluster tests, JOBS at a time; ARGS go to pytest
	$(CARGO) build --workspace --locked --bins --example evaluate
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" $(SERVERS) pytest -n $(JOBS) $(ARGS)

# One of its tests looks for the fixture of the binary's version. Three are left out, and today's tests replace them: one
# refuses any new metric, one counts an idle worker's Kafka clients, of which there are now fewer, and one expects
# backticks on a page that now shows code in their place.
test-released: build ## Run the last release's own cluster tests against the dev binary; ARGS go to pytest
	tree="$$(scripts/released $(RELEASED) --source)" && \
		cp tests/cluster/releases/* "$$tree/tests/cluster/releases" && \
		export STOPLOG_BIN="$$(realpath "$${STOPLOG_BIN:-$(BINARY)}")" && \
		cd "$$tree" && "$(CURDIR)/$(SERVERS)" pytest -n $(JOBS) \
			-k "not real_scrapes_pass_promtool and not idle_task_closes_its_kafka_client \
				and not spec_is_reviewed_before_it_is_applied" $(ARGS)

test-brokers: ## Run the slow tests of Kafka's failures, on one broker and on three; ARGS go to pytest
	$(CARGO) build --workspace --locked --bins --example probe
	STOPLOG_BIN="$(BINARY)" $(SERVERS) pytest -m brokers $(ARGS)

test-catalogs: build ## Run the slow tests of outside catalogs, on Iceberg's own and on Nessie; ARGS go to pytest
	scripts/fetch-nessie
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" $(SERVERS) pytest -m catalogs $(ARGS)

test-debezium: build ## Mirror a real Postgres through a real Debezium, under faults; ARGS go to pytest
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" scripts/with-debezium pytest -m debezium $(ARGS)

test-readers: released build ## Read tables with Spark, Trino, ClickHouse, polars and others; ARGS go to pytest
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" scripts/with-readers pytest tests/readers --timeout 900 $(ARGS)

test-faults: build ## Run the slow tests of lasting faults and of a very busy worker; ARGS go to pytest
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" $(SERVERS) pytest -m faults $(ARGS)

test-slow: released build ## Run the other long tests that CI leaves out, JOBS at a time; ARGS go to pytest
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" $(SERVERS) pytest -n $(JOBS) -m slow $(ARGS)

test-stores: build ## Run the warehouse's tests on MinIO, Azurite and a mock of GCS, and then the slow cluster tests there
	PYTHONPATH=tests/cluster scripts/with-stores python -m harness.stores $(CARGO) test --workspace --locked --test warehouse
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" scripts/with-stores pytest -m stores $(ARGS)

chaos: build ## Inject faults into real processes for MINUTES, drawn from SEED, and check the table
	STOPLOG_BIN="$${STOPLOG_BIN:-$(BINARY)}" PYTHONPATH=tests:tests/cluster $(SERVERS) python -m chaos \
		$(if $(MINUTES),--minutes $(MINUTES)) $(if $(SEED),--seed $(SEED)) $(ARGS)

fuzz: ## Give the parsers ROUNDS of mutated records, batches and specs, from SEED on
	STOPLOG_FUZZ_ROUNDS=$(or $(ROUNDS),1000) STOPLOG_SEED=$(or $(SEED),0) \
		$(CARGO) test --workspace --locked --lib --test decode fuzz -- --nocapture

bench: ## Measure Stoplog and its peers; ARGS choose scenarios, and ARGS=--help lists them
	$(CARGO) build --workspace --locked --release --bins --example many_commits
	STOPLOG_BIN="$(BINARY:%/debug/stoplog=%/release/stoplog)" PYTHONPATH=tests/cluster:bench \
		bench/with-peers python -m measure $(ARGS)

sim: ## Simulate faults: SEED=n replays one run, SEEDS=a..b runs a range
	SEED="$(SEED)" SEEDS="$(SEEDS)" $(CARGO) test --workspace --locked --release --test sim

sim-breaks: ## Break a copy of the product in many ways, and require the simulation to catch each
	$(PYTHON) python tests/sim/breaks.py $(CARGO)

kafka: ## Keep a test broker running, for many test runs to share
	PYTHONPATH=tests/cluster $(SERVERS) python -m harness kafka $(ARGS)
