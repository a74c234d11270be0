#!/usr/bin/env bash
# Installs the Debian packages that are missing for one purpose, and says which.
set -euo pipefail
cd "$(dirname "$0")/.."

purpose=${1:?usage: setup.sh build|test|full|package}
rust_needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
missing=()

say() { echo "transport-lab: $*" >&2; }
has() { command -v "$1" >/dev/null; }
is_at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    say "there is no sudo here; as root, run: apt-get update && apt-get install ${missing[*]}"
    exit 3
  fi
}

# need PACKAGE COMMAND...: the package is missing if the command fails.
need() {
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing+=("$package")
}

has_recent_rust() { has cargo && is_at_least "$(rustc --version | cut -d ' ' -f 2)" "$rust_needed"; }

# Debian 12's own Rust is too old; it ships a current one under other names.
debian_name() {
  local offered
  offered=$(apt-cache policy rustc | sed -n 's/^ *Candidate: //p')
  if is_at_least "$offered" "$rust_needed"; then
    echo "$1"
    return
  fi
  case $1 in
    cargo | rustfmt) echo "$1-web" ;;
    rust-clippy) echo rust-web-clippy ;;
    *) echo "$1" ;;
  esac
}

need build-essential has c++
need pkg-config has pkg-config
need libusrsctp-dev pkg-config --exists usrsctp
need libssl-dev pkg-config --exists openssl
need iproute2 has ip
if ! has rustup; then
  need cargo has_recent_rust
  has cargo || need ca-certificates test -s /etc/ssl/certs/ca-certificates.crt
elif ! has_recent_rust; then
  say "Rust $rust_needed or later is needed; run: rustup update stable && rustup default stable"
  exit 3
fi

if [ "$purpose" = full ]; then
  need iperf3 has iperf3
  need iputils-ping has ping
  need chromium has chromium
  need ansible-core has ansible-playbook
  need openssh-client has ssh
  need procps has pgrep
  need strace has strace
  need linux-source-6.12 test -e /usr/src/linux-source-6.12.tar.xz
  need xz-utils has xz
  need flex has flex
  need bison has bison
  need bc has bc
elif [ "$purpose" = package ]; then
  need libdpdk-dev pkg-config --exists libdpdk
  need dpkg-dev has dpkg-shlibdeps
elif [ "$purpose" = test ]; then
  need libdpdk-dev pkg-config --exists libdpdk
  need lua-check has luacheck
  need tshark has tshark
  need shellcheck has shellcheck
  need util-linux has unshare
  need python3 has python3
  if ! has rustup; then
    need rustfmt cargo fmt --version
    need rust-clippy cargo clippy --version
  elif ! (cargo fmt --version && cargo clippy --version) >/dev/null 2>&1; then
    say "installing Rust's rustfmt and clippy"
    rustup component add rustfmt clippy
  fi
fi

# Installed, these would start as services of this machine, so they are only unpacked.
unpack() {
  local folder=${CARGO_TARGET_DIR:-target}/debian package
  say "unpacking Debian's $* into $folder"
  mkdir -p "$folder"
  cd "$folder"
  apt-cache show "$1" >/dev/null 2>&1 || as_root apt-get update -qq >&2
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@" >&2
  for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
}
if [ "$purpose" = full ]; then
  (has etcd && has etcdctl) || (unpack etcd-server etcd-client)
  has nats-server || [ -x /usr/sbin/nats-server ] || (unpack nats-server)
  has sshd || [ -x /usr/sbin/sshd ] || (unpack openssh-server)
  for library in $(LC_ALL=C apt-cache depends openssh-server | sed -n 's/^ *Depends: \(lib.*\)/\1/p'); do
    need "$library" dpkg-query --listfiles "$library"
  done
fi

[ ${#missing[@]} = 0 ] && exit 0
if ! has apt-get; then
  say "please install your system's equivalent of these Debian packages: ${missing[*]}"
  exit 3
fi
say "installing the missing Debian packages: ${missing[*]}"
as_root apt-get update -qq >&2
packages=()
for package in "${missing[@]}"; do
  packages+=("$(LC_ALL=C debian_name "$package")")
done
as_root env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${packages[@]}" >&2
