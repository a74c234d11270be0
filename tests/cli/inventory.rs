//! `--inventory`, through real Ansible and real sshd, on hosts in namespaces.

use std::fs;

use serde_json::Value;

use crate::{
    support::{Finished, Lab, PROGRAM, has_code, number, numbers, warns},
    system::ECHO,
};

const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/testbed.sh");
/// Their order is not the alphabet's, one has a name and a folder that a shell would act on, and
/// the spare one does not exist.
const FIVE_HOSTS: &str = r#"
[replicas]
zeta ansible_host=10.9.0.1 lab_port=28700
"it's;$(touch+pwned)" ansible_host=10.9.0.2 lab_folder="{{ inventory_dir }}/a b;`touch pwned`"
10.9.0.3
alpha ansible_host=10.9.0.4 lab_address="{{ ansible_env.SSH_CONNECTION.split()[2] }}" lab_folder=~/lab
spare ansible_host=10.9.0.99
[clients]
load ansible_host=10.9.0.5
"#;
const PRELUDE: &str = r#"
lab() { "$LAB" "$@" --inventory hosts.ini; }
run() { out=$1; shift; lab run --out "$out" --warmup 500ms --duration 1s --rate 200 "$@" >"$out.txt" 2>&1 || true; }
nodes() { pgrep -fc '^/.*/transport-lab-[0-9a-f]* node' || true; }
sent() { ./on 1 awk '/^Udp: [0-9]/ { print $5 }' /proc/net/snmp; }
wait_for() { for _ in $(seq ${MAX_POLLS:-400}); do eval "$1" && return; sleep 0.1; done; echo "timed out: $1" >&2; exit 1; }
"#;

/// Runs a shell script on the controller of `hosts` hosts.
fn run_on_controller(hosts: u8, inventory: &str, script: &str) -> Lab {
    let lab = Lab::new();
    fs::write(lab.path("hosts.ini"), inventory).unwrap();
    let mut command = lab.command_under(
        &[
            TESTBED,
            &hosts.to_string(),
            "bash",
            "-euc",
            &format!("{PRELUDE}{script}"),
        ],
        "",
    );
    let finished = Finished::from(command.env("LAB", PROGRAM).output().unwrap());
    assert_eq!(
        finished.code,
        Some(0),
        "{}{}",
        finished.stdout,
        finished.stderr
    );
    lab
}

fn text(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path(name)).unwrap()
}

fn result(lab: &Lab, folder: &str) -> Value {
    let json = fs::read(lab.path(&format!("{folder}/run.json")))
        .unwrap_or_else(|_| panic!("{}", text(lab, &format!("{folder}.txt"))));
    serde_json::from_slice(&json).unwrap()
}

#[test]
#[ignore = "needs Ansible and sshd: make test-full"]
fn four_replicas_and_a_client_run_and_sweep_on_hosts_with_their_captures() {
    let inventory = FIVE_HOSTS.replace("10.9.0.3", "10.9.1.3").replace(
        "alpha ",
        "alpha lab_dpdk_address=10.9.2.4/24 lab_dpdk_gateway=10.9.2.100 ",
    );
    let lab = run_on_controller(
        5,
        &inventory,
        r#"
        # Host 3 is behind a router, and the router answers no ARP for it.
        ./on 3 sh -c 'ip address add 10.9.1.3/24 dev eth0; ip address del 10.9.0.3/24 dev eth0; ip route add default via 10.9.1.100'
        ip link add far up type bridge; ip link set port3 master far; ip address add 10.9.1.100/24 dev far
        for host in 1 2 4 5; do ./on $host ip route add 10.9.1.0/24 via 10.9.0.100; done
        echo 1 >/proc/sys/net/ipv4/ip_forward
        # Host 4 has a second address for DPDK, whose gateway only the inventory knows.
        ./on 4 ip address add 10.9.2.4/24 dev eth0; ip address add 10.9.2.100/24 dev testbed
        for host in 1 2; do ./on $host ip route add 10.9.2.0/24 via 10.9.0.100; done
        cat >>hosts.ini <<'END'
[all:vars]
ansible_ssh_private_key_file="{{ inventory_dir }}/user.key"
ansible_ssh_common_args="-F /dev/null -o UserKnownHostsFile={{ inventory_dir }}/known_hosts -o KexAlgorithms=curve25519-sha256"
ansible_port="{{ 20 + 2 }}"
END
        # A login greets in Latin-1, and without a last newline.
        printf '%s\n' "printf 'Gr\\374\\337e\\nsystem=of Bob'" >home/.ssh/rc
        # iperf3 3.9.
        printf '#!/bin/sh\ncase "$*" in *--idle-timeout*) exit 1; esac\nexec %s "$@"\n' "$(command -v iperf3)" >bin/iperf3
        chmod +x bin/iperf3

        run tcp --tls --capture --samples
        printf 'duration = "1s"\nwarmup = "200ms"\nrate = 100\nloss = "5%%"\nrto = "S50"\ncapture = true\ntrace = true
            [[variant]]\nproto = ["rudp", "quic"]\n[[variant]]\nproto = "dpdk"\ndpdk-device = "af_packet"' >e.toml
        lab sweep e.toml --repeats 1 --out sweep
        wait_for '[ "$(nodes)" = 0 ]'
    "#,
    );
    assert!(!lab.path("pwned").exists() && !lab.path("home/pwned").exists());
    assert!(!lab.path("home/system=of Bob").exists());
    let tcp = result(&lab, "tcp");
    assert_eq!(
        (&tcp["status"], &tcp["config"]["backend"]),
        (&"ok".into(), &"hosts".into())
    );
    let hosts = tcp["hosts"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(hosts.iter().map(|host| &host["name"])),
        ["zeta", "it's;$(touch+pwned)", "10.9.1.3", "alpha", "load"]
    );
    assert!(
        hosts[1..]
            .iter()
            .all(|host| number(host, "link_mbit_per_s") > 0.0)
    );
    assert_eq!(
        text(&lab, "tcp/samples.csv").lines().count() as f64,
        1.0 + number(&tcp, "requests/completed")
    );

    for folder in [
        "tcp",
        "sweep/point-1-repeat-1",
        "sweep/point-2-repeat-1",
        "sweep/point-3-repeat-1",
    ] {
        let result = result(&lab, folder);
        let analysis = lab.execute(&format!("analyze --json {folder}")).json(0);
        let sent = number(&result, "consensus/messages_sent/vote");
        let seen = number(&analysis, "messages/vote");
        assert!(
            result["status"] == "ok" && sent > 20.0 && (sent - seen).abs() < 0.1 * sent,
            "{folder}: {seen} of {sent}"
        );
        assert_eq!(number(&result, "network/dropped") > 0.0, folder != "tcp");
        if folder != "tcp" {
            assert_eq!(
                result["transport"]["congestion_control"], "cubic",
                "{folder}"
            );
            assert!(!has_code(&result, "no-congestion-control"));
        }
    }
    assert!(lab.execute("explain --json sweep/point-1-repeat-1").json(0)["usual_view_ms"].is_f64());
}

#[test]
#[ignore = "needs Ansible and sshd: make test-full"]
fn a_lost_host_is_a_recorded_fault_and_nodes_stop_without_their_controller() {
    let lab = run_on_controller(
        5,
        FIVE_HOSTS,
        r#"
        export ANSIBLE_TIMEOUT=10
        run lost --proto rudp --duration 12s --view-timeout 500ms &
        wait_for '[ "$(nodes)" = 5 ]'; busy=$(( $(sent) + 600 )); wait_for '[ "$(sent)" -gt $busy ]'
        ip link set port1 down; wait $!
        ip link set port1 up; wait_for '[ "$(nodes)" = 0 ]'

        run orphans --proto rudp --duration 10min &
        wait_for '[ "$(nodes)" = 5 ]'; sleep 2; ip address flush dev testbed
        wait_for '[ "$(nodes)" = 0 ]'
    "#,
    );
    let lost = result(&lab, "lost");
    assert!(
        lost["status"] == "ok"
            && lost["nodes"][0]["lost"] == true
            && warns(&lost, "r0 on zeta was lost"),
        "{lost}"
    );
    assert!(numbers(&lost["per_second"])[11] > 0.0);
    let report = lab.execute("report --json lost").json(0);
    assert!(
        report["answers"]
            .to_string()
            .contains("Did not finish well"),
        "{report}"
    );
}

/// Its 25 logins to one host are more than sshd takes at once.
#[test]
#[ignore = "needs Ansible and sshd: make test-full"]
fn the_runs_of_a_sweep_that_find_a_host_gone_stay_pending() {
    let lab = run_on_controller(
        1,
        "[replicas]\n10.9.0.1\n[clients]\n10.9.0.1",
        r#"
        printf '#!/bin/sh\n[ -e down -a -e out/point-1-repeat-1/run.json ] && exit 255\nexec ssh "$@"\n' >flaky-ssh; chmod +x flaky-ssh
        sweep() { ANSIBLE_SSH_EXECUTABLE=./flaky-ssh lab sweep -n 1 --clients 24 --proto udp --rate 50,100 --warmup 0 --duration 1s --repeats 1 --out out; }
        touch down; sweep 2>first || echo "exit $?" >>first
        rm down; sweep
    "#,
    );
    let first = text(&lab, "first");
    assert!(
        first.contains("is out of reach") && first.ends_with("exit 3\n"),
        "{first}"
    );
    let second = result(&lab, "out/point-2-repeat-1");
    assert_eq!(second["status"], "ok");
    assert_eq!(second["hosts"].as_array().unwrap().len(), 25);
    assert!(has_code(&second, "no-congestion-control"));
}

#[test]
#[ignore = "needs Ansible and sshd: make test-full"]
fn unfit_hosts_are_named_before_anything_starts() {
    let inventory = "[replicas]\nfine ansible_host=10.9.0.1\ngone ansible_host=10.9.0.1 ansible_port=9\n\
        odd ansible_host=10.9.0.1 lab_address=nowhere\narm ansible_host=10.9.0.1 ansible_ssh_executable=./as-arm\n\
        [clients]\nvague ansible_host=10.9.0.1 lab_address={{nope}}\nalien ansible_host=10.9.0.1 lab_address=10.9.0.2\n\
        humble ansible_host=10.9.0.1 ansible_become=yes ansible_become_user=bench\nstranger ansible_host=10.9.0.1 ansible_user=stranger";
    let lab = run_on_controller(
        1,
        inventory,
        r#"
        printf '#!/bin/sh\nssh "$@" | sed "s/^system=.*/system=Linux riscv128/"\n' >as-arm; chmod +x as-arm
        lab run --clients 4 2>unfit || echo "exit $?" >>unfit
        lab run -n 5 2>few || echo "exit $?" >>few
        echo '[replicas' >hosts.ini; lab run 2>broken || echo "exit $?" >>broken
    "#,
    );
    for (file, causes) in [
        (
            "unfit",
            &[
                "gone is unreachable",
                "odd has the lab_address \"nowhere\"",
                "arm is Linux riscv128",
                "vague has the lab_address \"(undefined)\"",
                "alien has the lab_address 10.9.0.2, which none",
                "humble cannot become bench",
                "Permission denied",
                "exit 3",
            ][..],
        ),
        (
            "few",
            &[
                "needs 5 or more hosts, and has 4: [fine, gone, odd, arm]",
                "exit 2",
            ],
        ),
        ("broken", &["Ansible cannot use hosts.ini", "exit 2"]),
    ] {
        assert!(
            causes.iter().all(|cause| text(&lab, file).contains(cause)),
            "{}",
            text(&lab, file)
        );
    }
    assert!(!lab.path("home/.cache/transport-lab").exists());
}

#[test]
#[ignore = "needs Ansible and sshd: make test-full"]
fn a_system_runs_on_hosts_and_leaves_only_its_logs_here() {
    let lab = run_on_controller(
        2,
        "[replicas]\n10.9.0.1\n10.9.0.2\n[clients]\n10.9.0.2",
        &format!(
            r#"
            sed "s|^replica = '''|&echo >>\$LAB_DIR/starts; wc -l <\$LAB_DIR/starts; |" '{ECHO}' >echo.toml
            lab run --out echo --system echo.toml -n 2 --duration 2s --fault restart:r1@200ms+500ms >echo.txt 2>&1
            wait_for '[ "$(ls home/.cache/transport-lab | wc -l)" = 1 ]'
            [ "$(pgrep -fc 'socket[.]create_')" = 0 ]
            "#
        ),
    );
    assert!(number(&result(&lab, "echo"), "requests/completed") > 0.0);
    assert_eq!(text(&lab, "echo/nodes/r1.log"), "1\n2\n");
}

mod kernel {
    use super::*;

    #[test]
    #[ignore = "needs netem: make test-full"]
    fn netem_on_hosts_finds_a_system_by_its_ports() {
        let flags = "-n 1 --host-netem --impair all --delay 20ms";
        let script = format!("run echo --system '{ECHO}' {flags}");
        let lab = run_on_controller(2, "[replicas]\n10.9.0.1\n[clients]\n10.9.0.2", &script);
        let fastest = number(&result(&lab, "echo"), "latency_histogram/0/0");
        assert!((40.0..50.0).contains(&fastest), "{fastest}");
    }

    #[test]
    #[ignore = "needs netem and the kernel's SCTP: make test-full"]
    fn the_kernels_sctp_is_captured_and_delayed_on_hosts() {
        let inventory = "[replicas]\n10.9.0.1\n10.9.0.2\n[clients]\n10.9.0.1";
        let lab = run_on_controller(
            2,
            inventory,
            r#"
            mkdir -p home/.cache/transport-lab; cp "$LAB" "home/.cache/transport-lab/transport-lab-$(sha256sum "$LAB" | cut -c 1-16)"
            sctp() { run "$@" -n 2 --proto sctp --set sctp.stack=kernel --rate 20; }
            sctp captured --capture
            sctp delayed --host-netem --delay 20ms
        "#,
        );
        let sent = number(
            &result(&lab, "captured"),
            "consensus/messages_sent/proposal",
        );
        let analysis = lab.execute("analyze captured --json").json(0);
        assert!(
            sent > 0.0 && number(&analysis, "messages/proposal") >= sent,
            "{analysis}"
        );
        assert!(number(&result(&lab, "delayed"), "latency_histogram/0/0") > 3.0 * 40.0);
    }

    /// The second point is cut off, as if its controller had died.
    #[test]
    #[ignore = "needs netem: make test-full"]
    fn netem_on_a_host_touches_the_labs_packets_alone_and_is_removed() {
        let inventory = "[replicas]\n10.9.0.1\n10.9.0.2\n[clients]\n10.9.0.1";
        let lab = run_on_controller(
            2,
            inventory,
            r#"
            MAX_POLLS=1200
            state() { for host in 1 2; do ./on $host sh -c 'tc qdisc; tc filter show dev eth0 egress; ip -brief link'; done; }
            ./on 2 sh -c 'tc qdisc add dev eth0 clsact; tc filter add dev eth0 egress pref 7 protocol ip u32 match ip dport 9 0xffff'
            state >before
            mkdir -p home/.cache/transport-lab; cp "$LAB" "home/.cache/transport-lab/transport-lab-$(sha256sum "$LAB" | cut -c 1-16)"
            lab sweep -n 2 --host-netem --rto S50 --loss 5% --delay 200ms --duration 10s,10min --repeats 1 --out sweep &
            for _ in $(seq 360); do [ -e sweep/point-1-repeat-1/run.json ] || { kill -0 $!; sleep 1; }; done
            wait_for '[ "$(state | grep -c netem)" = 2 ] && ./on 1 tc filter show dev eth0 egress | grep -q mirred'
            ./on 1 ping -n -c 20 -i 0.2 10.9.0.2 >ping
            ip address flush dev testbed
            wait_for 'state | cmp -s before'
        "#,
        );
        let result = result(&lab, "sweep/point-1-repeat-1");
        assert!(
            result["status"] == "ok" && number(&result, "latency_histogram/0/0") > 3.0 * 400.0,
            "{result}"
        );
        assert!(
            number(&result, "network/packets") > 20.0
                && number(&result, "network/configured_loss_percent") == 5.0
        );
        let pings = crate::exec::ping_replies(&text(&lab, "ping"));
        assert!(
            pings.len() == 20 && pings.iter().any(|(_, ms)| *ms < 100.0),
            "{pings:?}"
        );
    }
}
