# `make run` and `make test` each install what they need first. ARGS adds flags to the run:
#   make run ARGS="--loss 1%"

UNPACKED := $(abspath $(or $(CARGO_TARGET_DIR),target))/debian/usr
export PATH := $(PATH):$(HOME)/.cargo/bin:$(UNPACKED)/bin:$(UNPACKED)/sbin
PREFIX ?= $(HOME)/.local
# Otherwise cargo would take make's limit on jobs for its own.
unexport MAKEFLAGS MFLAGS
IN_PARALLEL := $(MAKE) --no-print-directory --keep-going --jobs 2

.PHONY: run build install package test test-full lint bench twins fuzz
.PHONY: test-build test-quick lint-when-idle full-tools kernel-when-idle test-guest test-slow

run: build
	@cargo run --quiet --release --locked -- run --proto sctp --rto S50 $(ARGS)

build:
	@scripts/setup.sh build
	@cargo build --release --locked

install: build
	install -D "$${CARGO_TARGET_DIR:-target}/release/transport-lab" "$(PREFIX)/bin/transport-lab"

package:
	@scripts/setup.sh package
	cargo build --release --locked
	scripts/package.sh "$${CARGO_TARGET_DIR:-target}/release/transport-lab" dist

test: test-build
	@$(IN_PARALLEL) test-quick lint-when-idle

test-build:
	@scripts/setup.sh test
	cargo test --workspace --locked --no-run

test-quick:
	cargo test --workspace --locked -- --skip conformance::
	@# These mostly wait for timers, so more of them run at once than there are cores.
	cargo test --workspace --locked --test network conformance:: -- --test-threads 6

# The tests leave the cores idle for much of their time, and they preempt the linters at once.
lint-when-idle:
	@chrt --idle 0 $(MAKE) --no-print-directory lint

# The tests that need heavy tools or much time. tests/cli/main.rs describes their groups.
IGNORED := --ignored --test-threads 1
# For a second build that only starts the program.
UNOPTIMISED := $(foreach crate,transports transports-sim consensus-shim loss-experiments,--config profile.dev.package.$(crate).opt-level=0)
test-full: full-tools
	cargo test --workspace --locked --tests -- $(IGNORED) exclusive::
	@$(IN_PARALLEL) --output-sync test-slow test-kernel-cli test-guest test-kernel-network
ifeq ($(shell id -u),0)
	cargo test --workspace --locked --test cli -- $(IGNORED) as_root::
else
	@echo "NOT TESTED: af_xdp, whose tests need root. Run make test-full as root for them." >&2
endif
	@# Last, since it replaces the program that the others test.
	cargo test --locked --no-default-features --test features $(UNOPTIMISED)

full-tools:
	@scripts/setup.sh test
	@scripts/setup.sh full

# It is built once, into the user's cache, by the program that the tests have built.
kernel-when-idle:
	chrt --idle 0 "$${CARGO_TARGET_DIR:-target}/debug/transport-lab" kernel build

# A guest takes one core, and its time is virtual, so other tests do not disturb it.
test-guest: kernel-when-idle
	cargo test --workspace --locked --test cli -- $(IGNORED) guest::

test-kernel-%: kernel-when-idle
	cargo test --workspace --locked --test $* \
		--config "target.'cfg(unix)'.runner = '$(CURDIR)/scripts/with-netem.sh'" \
		-- $(IGNORED) kernel::

test-slow:
	cargo test --workspace --locked --tests -- $(IGNORED) --skip kernel:: --skip guest:: --skip exclusive:: --skip as_root::

lint:
	@scripts/setup.sh test
	cargo fmt --all --check
	cargo clippy --quiet --workspace --all-targets --locked -- --deny warnings
	cargo clippy --quiet -p transports --no-default-features --locked -- --deny warnings
	cd dissectors && luacheck --quiet lua
	shellcheck .ci/run scripts/*.sh docs/examples/*.sh tests/cli/*.sh

bench: build
	@scripts/setup.sh test
	@scripts/setup.sh full
	@cargo bench --locked --bench figures -- $(ARGS)

SEEDS ?= 0..100000
twins:
	@scripts/setup.sh build
	TWINS=$(SEEDS) cargo test --locked -p consensus-shim --test suite twins_never

SECONDS ?= 180
fuzz:
	@scripts/setup.sh build
	scripts/fuzz.sh $(SECONDS) $(TARGETS)
