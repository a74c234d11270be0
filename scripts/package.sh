#!/usr/bin/env bash
# package.sh PROGRAM FOLDER: puts a .deb of PROGRAM into FOLDER, for the Debian that it was built on.
set -euo pipefail
umask 022
program=$(realpath "${1:?usage: package.sh PROGRAM FOLDER}")
mkdir -p "${2:?usage: package.sh PROGRAM FOLDER}"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
share=$root/usr/share
version=$("$program" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)

install -D --strip "$program" "$root/usr/bin/transport-lab"
"$program" manual "$share/man/man1"
gzip -9n "$share"/man/man1/*
for pair in bash:bash-completion/completions/transport-lab zsh:zsh/vendor-completions/_transport-lab \
  fish:fish/vendor_completions.d/transport-lab.fish; do
  "$program" completions "${pair%%:*}" | install -D --mode 644 /dev/stdin "$share/${pair#*:}"
done
install -D --mode 644 "$(XDG_CACHE_HOME=$work "$program" dissectors path)" \
  "$root/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)/wireshark/plugins/transport-lab.lua"
mkdir -p "$share/doc/transport-lab"
# The docs, and the files that they link to.
cp -r --parents README.md LICENSE docs profiles/rto loss-experiments/src/tune/keys.rs loss-experiments/experiments transports/examples \
  consensus-shim/src/replica consensus-shim/tests/transcripts "$share/doc/transport-lab"
crates=$(cargo tree --locked --edges normal,no-proc-macro --prefix none --format '{p} : {l}' |
  sed -E 's/ \((\*|\/[^)]*)\)//g' | sort -u)
{
  cat LICENSE
  printf '\nThe program contains these crates, whose licences are in NOTICES.gz:\n\n%s\n' "$crates"
} >"$share/doc/transport-lab/copyright"
while read -r name release _; do
  for notice in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${release#v}"/{LICEN[CS]E,COPYING,NOTICE,assets/*/LICENSE}*; do
    [ ! -f "$notice" ] || printf '==== %s %s ====\n%s\n\n' "$name" "$release" "$(cat "$notice")"
  done
done <<<"$crates" | gzip -9n >"$share/doc/transport-lab/NOTICES.gz"

# DPDK and its drivers are loaded on demand, so the program's own links do not show them.
mkdir "$work/debian"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/transport-lab" | sed 's/^shlibs:Depends=//')
abi=$(dpkg-query --show --showformat '${Depends}' libdpdk-dev | sed -E 's/.*librte-eal([0-9]+).*/\1/')
for part in eal ethdev mbuf mempool mempool-ring bus-pci bus-vdev net-memif net-af-packet net-af-xdp; do
  libraries+=", librte-$part$abi"
done

mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: transport-lab
Version: $version
Architecture: $architecture
Maintainer: The transport-lab authors
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: $libraries, iproute2
Recommends: iperf3, iputils-ping, tshark, ansible-core, openssh-client
Suggests: dpdk, wireshark
Section: net
Priority: optional
Description: network-transport lab for consensus traffic
 Runs HotStuff and its kin over TCP, SCTP, QUIC, reliable UDP or DPDK, on a
 network that loses packets on purpose, and tells what that costs and why.
CONTROL
dpkg-deb --root-owner-group -z1 --build "$root" "$out/transport-lab_${version}_$architecture.deb"
