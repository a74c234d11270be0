# `make run` and `make test` each install what they need first. ARGS adds flags to the run:
#   make run ARGS="--loss 1%"

UNPACKED := $(abspath $(or $(CARGO_TARGET_DIR),target))/debian/usr
export PATH := $(PATH):$(HOME)/.cargo/bin:$(UNPACKED)/bin:$(UNPACKED)/sbin
PREFIX ?= $(HOME)/.local

.PHONY: run build install package test test-full lint bench twins fuzz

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

test: lint
	cargo test --workspace --locked -- --skip conformance::
	@# These mostly wait for timers, so more of them run at once than there are cores.
	cargo test --workspace --locked --test network conformance:: -- --test-threads 6

# The tests that need heavy tools or much time. Those named `kernel::` need netem and the kernel's SCTP.
test-full:
	@scripts/setup.sh test
	@scripts/setup.sh full
	cargo test --workspace --locked --tests -- --ignored --skip kernel:: --skip as_root:: --test-threads 1
	cargo test --workspace --locked --test cli --test network \
		--config "target.'cfg(unix)'.runner = '$(CURDIR)/scripts/with-netem.sh'" \
		-- --ignored kernel:: --test-threads 1
ifeq ($(shell id -u),0)
	cargo test --workspace --locked --test cli -- --ignored as_root:: --test-threads 1
else
	@echo "NOT TESTED: af_xdp, whose tests need root. Run make test-full as root for them." >&2
endif

lint:
	@scripts/setup.sh test
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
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
