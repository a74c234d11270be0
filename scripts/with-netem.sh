#!/usr/bin/env bash
# Runs a command on a kernel that has netem and SCTP: this one if it does, else Debian's in QEMU,
# which sees this machine's files read-only and has no network. That shows behaviour, not speed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

say() { echo "transport-lab: $*" >&2; }

# Making a socket loads the SCTP module, if there is one.
if unshare --user --map-root-user --net sh -c '
  tc qdisc add dev lo root netem && perl -e "socket(S, 2, 1, 132)" && test -e /proc/sys/net/sctp/udp_port
' 2>/dev/null; then
  exec "$@"
fi

root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/setup.sh" qemu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

modules="virtio_pci 9pnet_virtio 9p crc32c_generic veth bridge ifb sch_netem sch_htb"
modules="$modules sch_ingress cls_u32 act_mirred act_police sctp"
# Named for the modules, so that a change to them unpacks the kernel again.
cache=${CARGO_TARGET_DIR:-$root/target}/qemu-$(cksum <<<"$modules" | cut -d ' ' -f 1)

# Keeps the kernel and the modules above with those that they need, in the order of loading.
unpack_kernel() {
  local package release
  package=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
  release=${package#linux-image-}
  say "this kernel lacks netem or SCTP, so unpacking $package for QEMU"
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" >&2)
  dpkg-deb --extract "$work"/*.deb "$work/debian"
  [ -d "$work/debian/lib" ] || ln -s usr/lib "$work/debian/lib"
  depmod --basedir "$work/debian" "$release"
  mkdir -p "$work/kept/modules"
  # shellcheck disable=SC2086
  modprobe --dirname "$work/debian" --set-version "$release" --show-depends --all $modules |
    awk '$1 == "insmod" && !seen[$2]++ { print ++count + 100, $2 }' |
    while read -r number file; do cp "$file" "$work/kept/modules/$number-$(basename "$file")"; done
  cp "$work/debian/boot/vmlinuz-$release" "$work/kept/vmlinuz"
  mkdir -p "$(dirname "$cache")"
  mv "$work/kept" "$cache"
}
[ -d "$cache" ] || unpack_kernel

mkdir -p "$work/initrd/host"
cp -r "$cache/modules" "$(command -v busybox)" "$work/initrd"
{
  printf 'export PATH=%q TMPDIR=/run\n' "$PATH"
  printf 'cd %q && ' "$PWD"
  printf '%q ' "$@"
  # shellcheck disable=SC2016
  printf '\necho "guest status: $?"\n/run/busybox poweroff -f\n'
} >"$work/initrd/job"
cat >"$work/initrd/init" <<'INIT'
#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,msize=512000,cache=loose host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir /host/dev/shm
/busybox mount -t tmpfs shm /host/dev/shm
/busybox mount -t tmpfs run /host/run
/busybox cp /busybox /job /host/run
exec /busybox switch_root /host /bin/bash /run/job
INIT
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/initrd.cpio"

say "running in QEMU: $*"
# One core: with two, QEMU 7.2 now and then hangs while the kernel boots.
# The guest's clock counts instructions, 4 ns each, and skips every wait. So a busy machine makes
# the command take longer, and does not change what it measures.
timeout --foreground 20m qemu-system-x86_64 -accel tcg -icount shift=2,sleep=off \
  -cpu max -m 2G -nic none \
  -display none -serial stdio -monitor none -no-reboot \
  -kernel "$cache/vmlinuz" -initrd "$work/initrd.cpio" \
  -append "console=ttyS0 loglevel=0 panic=-1 mitigations=off" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  </dev/null | tr -d '\r' | tee "$work/log"
status=$(sed -n 's/^guest status: //p' "$work/log")
exit "${status:-1}"
