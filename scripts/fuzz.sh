#!/usr/bin/env bash
# fuzz.sh SECONDS [TARGET...]: fuzzes each target for SECONDS, seeded with the project's own files.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?usage: fuzz.sh SECONDS [TARGET...]}
shift

if ! cargo +nightly fuzz --version >/dev/null 2>&1; then
  echo 'transport-lab: this needs: rustup toolchain install nightly && cargo install cargo-fuzz' >&2
  exit 3
fi
seed() { mkdir -p "fuzz/corpus/$1" && cp "${@:2}" "fuzz/corpus/$1"; }
seed profiles profiles/rto/* profiles/network/* profiles/tests/samples/*
seed experiments loss-experiments/experiments/*
seed traces loss-experiments/tests/samples/format-1/recorded/trace.csv
seed results loss-experiments/tests/samples/format-1/recorded/run.json

export CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_LTO=off
# The parsers are safe Rust, in which a sanitizer finds nothing that a panic does not.
cargo +nightly fuzz build --sanitizer none --debug-assertions
{ if [ $# = 0 ]; then cargo +nightly fuzz list; else printf '%s\n' "$@"; fi; } |
  xargs --max-procs "$(nproc)" -I '{}' \
    cargo +nightly fuzz run --sanitizer none --debug-assertions '{}' -- -max_total_time="$seconds" -timeout=20
