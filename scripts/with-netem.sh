#!/usr/bin/env bash
# Runs a command on a kernel that has netem and SCTP: this one if it does, else that of the uml
# backend, in virtual time. That shows behaviour, not speed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Making a socket loads the SCTP module, if there is one.
if unshare --user --map-root-user --net sh -c '
  tc qdisc add dev lo root netem && perl -e "socket(S, 2, 1, 132)" && test -e /proc/sys/net/sctp/udp_port
' 2>/dev/null; then
  exec "$@"
fi

root=$(cd "$(dirname "$0")/.." && pwd)
lab=${CARGO_TARGET_DIR:-$root/target}/debug/transport-lab
exec "$lab" exec --backend uml --guest-memory 4GiB --spin-limit 5min --host "${*@Q}" </dev/null
