#!/usr/bin/env bash
# testbed.sh COUNT COMMAND...: runs COMMAND in this folder as the controller of COUNT hosts, each a
# network namespace with an sshd. `./on N COMMAND...` runs a command on host N, counted from 1.
# The hosts look for programs in `bin` first, and run `home/.ssh/rc` at each login.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

case ${TESTBED_STAGE:-} in
  '')
    TESTBED_STAGE=user exec unshare --map-root-user --mount --pid --fork --kill-child --mount-proc "$0" "$@"
    ;;
  user)
    # As root, sshd would need a second user. As any other, it keeps its capabilities.
    echo "lab:x:1000:1000::$PWD/home:/bin/sh" >passwd
    mount --bind passwd /etc/passwd
    TESTBED_STAGE=hosts unshare --map-user 1000 --map-group 1000 --keep-caps --net "$0" "$@"
    exit
    ;;
esac

count=$1
shift
mkdir -p bin home/.ssh
export HOME=$PWD/home USER=lab LOGNAME=lab ANSIBLE_CONFIG=$PWD/ansible.cfg
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f "$key.key"; done
echo "* $(cat host.key.pub)" >known_hosts
printf '[defaults]\nprivate_key_file = %s\ntimeout = 60\n[ssh_connection]\ncontrol_path_dir = %s\n' \
  "$PWD/user.key" "$PWD" >ansible.cfg
echo "ssh_common_args = -F /dev/null -o UserKnownHostsFile=$PWD/known_hosts -o KexAlgorithms=curve25519-sha256" >>ansible.cfg
printf '%s\n' "HostKey $PWD/host.key" "AuthorizedKeysFile $PWD/user.key.pub" 'StrictModes no' 'PidFile none' \
  'Subsystem sftp internal-sftp' "SetEnv PATH=$PWD/bin:$PATH TMPDIR=$PWD" >sshd_config
# A recent sshd is three programs, which do not find each other unless they are installed.
for part in session auth; do
  helper=$(dirname "$(command -v sshd)")/../lib/openssh/sshd-$part
  [ ! -x "$helper" ] || echo "Sshd${part}Path $helper" >>sshd_config
done
# shellcheck disable=SC2016
printf '#!/bin/sh\npid=$(cat "%s/host$1.pid")\nshift\nexec nsenter --net --target "$pid" "$@"\n' "$PWD" >on
chmod +x on

ip link set lo up
ip link add testbed up type bridge
ip address add 10.9.0.100/24 dev testbed
for host in $(seq "$count"); do
  unshare --net "$(command -v sshd)" -D -e -f sshd_config >>sshd.log 2>&1 &
  echo $! >"host$host.pid"
  until grep -qs ':0016 ' "/proc/$!/net/tcp"; do
    kill -0 $! || { cat sshd.log >&2 && exit 1; }
    sleep 0.02
  done
  ip link add "port$host" up master testbed type veth peer name eth0 netns $!
  ./on "$host" sh -c "ip link set lo up && ip link set eth0 up && ip address add 10.9.0.$host/24 dev eth0"
done
"$@"
