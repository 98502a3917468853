# Each target installs what it lacks. `ARGS=` passes words on to panto, the tests or the benchmark.
PREFIX ?= $(HOME)/.local
PEERS_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/panto-peers

export PANTO_BIN := $(abspath $(or $(CARGO_TARGET_DIR),target))/release/panto
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin

.PHONY: build run test test-real-model lint format docs install dist test-dist bench bench-wide

build:
	@scripts/setup build
	cargo build --release --locked

run: build
	@scripts/run $(ARGS)

test: build
	@scripts/setup test
	$(if $(ARGS),,cargo test --release --locked --workspace)
	@scripts/test $(ARGS)

test-real-model: build
	@scripts/setup test
	@PANTO_GGUF= PANTO_MODEL_SIZE=1.7B scripts/real-model --prepare
	@PANTO_TEST_FILE_MINUTES=90 scripts/test tests/real_model

lint:
	@scripts/setup build lint
	@scripts/lint

format:
	@scripts/setup lint
	@scripts/lint --format

docs: build
	@mkdir -p target
	PANTO_DEV="$(CURDIR)" "$$PANTO_BIN" lua scripts/reference/generate.lua >target/reference.md
	@mv target/reference.md docs/reference.md

install: build
	@packaging/install-prefix "$$PANTO_BIN" "$(DESTDIR)$(PREFIX)"
	@echo "installed $(DESTDIR)$(PREFIX)/bin/panto"

dist:
	@scripts/setup build dist
	@packaging/dist

test-dist: dist
	@scripts/setup test
	@scripts/test-dist

bench: build
	@scripts/setup bench
	PEERS_DIR="$(PEERS_DIR)" python3 bench/compare.py $(ARGS)

bench-wide: build
	@scripts/setup bench
	python3 bench/scaling.py $(ARGS)
