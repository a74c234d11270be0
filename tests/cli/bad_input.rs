//! Bad input exits 2 with its cause before anything is started or written. Unused input is reported.

use std::fs;

use crate::support::{Finished, Lab, has_code};

#[test]
fn bad_flags_are_refused_with_their_cause() {
    for (flags, cause) in [
        ("--proto scpt", "did you mean sctp?"),
        ("--rto S5", "known: Default, TCPmock, S100, S50"),
        (
            "--rto missing.toml",
            "cannot read the RTO profile missing.toml",
        ),
        ("--backend swich", "did you mean switch?"),
        ("--loss 0.01", "1% or 0.01%"),
        ("--loss 101%", "above 100%"),
        ("--delay 5", "needs a unit"),
        ("--replicas 0", "--replicas must be from 1 to 64"),
        ("-n 65", "--replicas must be from 1 to 64"),
        (
            "-n 1001 --backend sim --proto rudp",
            "to 1000 with --backend sim",
        ),
        ("--sig bls", "did you mean bls-multi?"),
        ("--sig frost -n 1", "two replicas or more"),
        ("--vote-wait 1ms", "is for --sig bls-multi"),
        (
            "--sig frost --presignatures 9",
            "is for --sig threshold-ecdsa",
        ),
        (
            "--sig threshold-ecdsa --duration 1h",
            "lower --presignatures",
        ),
        (
            "--topology tree --delay 100ms --view-timeout 200ms",
            "--tree-wait, which comes to 220ms",
        ),
        ("-n 2 --fault equivocate:r0", "two honest replicas"),
        ("--fanout 3", "need --topology tree"),
        ("--topology tree --fanout 0", "--fanout must be from 2"),
        ("--topology tree --sig ed25519", "needs --sig bls-multi"),
        ("--topology tree --leader rotating", "needs --leader fixed"),
        ("--sig frost --fault equivocate:r0", "may sign only once"),
        (
            "--fault silent:r1 --fault hide-lock:r1",
            "in another way already",
        ),
        ("--backend sim", "cannot run tcp, which is the kernel's"),
        (
            "--backend sim --proto sctp --set sctp.stack=kernel",
            "cannot run the kernel's SCTP",
        ),
        (
            "--backend loopback --proto sctp --set sctp.stack=kernel --loss 1%",
            "impair the kernel's SCTP",
        ),
        (
            "--proto sctp --set sctp.stack=kernel --io poll",
            "runs on a socket alone",
        ),
        (
            "--backend sim --proto rudp --impair all",
            "add --client-proto same",
        ),
        (
            "--backend sim --proto rudp --costs missing.json",
            "missing.json",
        ),
        (
            "--inventory missing.ini",
            "there is no inventory missing.ini",
        ),
        ("--host-netem", "need --inventory"),
        ("--inventory . --backend switch", "runs on this machine"),
        ("--inventory . --loss 1%", "unless --host-netem allows"),
        ("--inventory . --host-netem --capture", "what netem drops"),
        ("--costs costs.json", "needs --backend sim"),
        ("--clients 0", "--clients must be"),
        ("--batch 0", "--batch must be"),
        ("--in-flight 0", "--in-flight must be"),
        ("--rate NaN", "--rate must be"),
        ("--rate 5 --in-flight 5", "not both"),
        ("--duration 0", "--duration must be"),
        ("--payload 1MiB", "limit of 16MiB"),
        ("--payload 64KiB --in-flight 100000", "limit of 1GiB"),
        ("--batch-wait 6s", "below --view-timeout"),
        ("--set min", "KEY=VALUE"),
        ("--set mni=5ms", "did you mean min?"),
        ("--set tcp.congestion=cubik", "did you mean cubic?"),
        (
            "--proto sctp --rto S50 --set min=1s",
            "min (1s) is above max (50ms)",
        ),
        ("--proto tcp --io poll", "tcp runs in the kernel"),
        ("--proto dpdk --io socket", "dpdk is rudp on a DPDK port"),
        (
            "--proto sctp --tls --set sctp.ordered=false",
            "TLS needs its records in order",
        ),
        ("--key-log keys", "needs --tls"),
        ("--tls --key-log no/keys", "a folder that exists"),
        ("--dpdk-device memif", "needs --proto dpdk or --io dpdk"),
        ("--proto dpdk --dpdk-device memfi", "did you mean memif?"),
        (
            "--proto dpdk --dpdk-device memif --backend switch",
            "needs --backend loopback",
        ),
        (
            "--proto dpdk --dpdk-device af_packet --backend loopback",
            "as --backend switch can",
        ),
        (
            "--proto dpdk --backend loopback -n 33",
            "more than 32 replicas by memif",
        ),
        ("--network wan-aw", "did you mean wan-aws?"),
        (
            "--backend netem --duplicate 1% --network wan-aws",
            "cannot duplicate",
        ),
        (
            "--backend loopback --capture",
            "cannot capture the kernel's TCP",
        ),
        (
            "--backend netem --trace",
            "cannot name the packets that it drops",
        ),
        ("--fault drop:r1-r1@1s", "no link to itself"),
        ("--payload 9GiB", "--payload must be from 0B to 16MiB"),
        ("--bandwidth 100", "needs a unit"),
        ("--mtu 576", "--mtu must be from 1280 to 9000"),
        ("--proto dpdk --mtu 9000", "1500 on DPDK"),
        ("--fault blackout:r1@11s+1s", "the run ends at 10s"),
        ("--fault partition:r0+r1+r2+r3@1s+1s", "no node is left"),
        (
            "--backend loopback --fault blackout:r1@1s+1s",
            "the kernel's TCP",
        ),
        ("--fault crash:r4@1s", "r0 to r3"),
        ("--fault crash:r0@10s", "the run ends at 10s"),
        ("--backend loopback --loss 1%", "as --backend switch can"),
        (
            "--backend loopback --proto sctp --delay 1ms --impair all",
            "clients' TCP",
        ),
    ] {
        let lab = Lab::new();
        lab.execute(&format!("run --json {flags}"))
            .assert_refused(2, cause);
        assert!(lab.is_empty(), "{flags}");
    }
}

#[test]
fn netems_delay_with_jitter_is_refused_and_names_the_flag() {
    for command in ["run", "sweep", "bench link"] {
        let lab = Lab::new();
        let output = lab.command(command).args(["--delay", "25ms 5ms"]).output();
        Finished::from(output.unwrap()).assert_refused(2, "--delay 25ms --jitter 5ms");
        assert!(lab.is_empty(), "{command}");
    }
}

#[test]
fn sites_of_a_users_matrix_that_hold_no_node_are_warned_of() {
    let lab = Lab::new();
    fs::write(lab.path("m.csv"), ",a,b,c\na,0,2,4\nb,2,0,6\nc,4,6,0").unwrap();
    let warns = |flags: &str| {
        let command = "run --json --backend sim --proto rudp --rate 20 --duration 2s";
        has_code(
            &lab.execute(&format!("{command} {flags}")).json(0),
            "no-effect",
        )
    };
    assert!(warns("-n 2 --network m.csv"));
    assert!(!warns("-n 3 --network m.csv"));
    assert!(!warns("-n 2 --network wan-aws"));
}

#[test]
fn a_profile_with_min_above_max_is_refused() {
    let lab = Lab::new();
    fs::write(lab.path("mine.toml"), "min = '2s'\nmax = '1s'").unwrap();
    let refused = lab.execute("run --rto mine.toml");
    refused.assert_refused(2, "mine.toml: min (2s) is above max (1s)");
}

#[test]
fn results_are_never_overwritten() {
    let lab = Lab::new();
    fs::create_dir(lab.path("old")).unwrap();
    fs::write(lab.path("old/run.json"), "precious").unwrap();
    lab.execute("run --out old")
        .assert_refused(2, "old already holds results");
    lab.execute("run --out old/run.json")
        .assert_refused(2, "not a directory");
    assert_eq!(fs::read(lab.path("old/run.json")).unwrap(), b"precious");
}
