//! Networks that change, downlinks, and the faults `cut` and `restart`.

use std::fs;

use serde_json::Value;

use crate::support::{Lab, SIMULATED, assert_near, has_code, number, numbers, run, simulate};

const CHANGES: &str = r#"
delay = "10ms"
[[change]]
at = "2s"
delay = "50ms"
[[change]]
at = "4s"
delay = "10ms"
[[change]]
at = "4s"
between = ["r0"]
loss = "100%"
[[change]]
at = "6s"
loss = "0%"
"#;

/// One round after another, so that their count in each second shows the round trip.
const ROUNDS: &str = "run --json --traffic leader-block --traffic-set block.size=1kB \
                      --traffic-set every=none --rto S50 --set max=200ms --set min=200ms --set initial=200ms";

fn assert_follows_changes(flags: &str) {
    let lab = Lab::with_file("n.toml", CHANGES);
    let result = lab
        .execute(&format!("{ROUNDS} --network n.toml --duration 9s {flags}"))
        .json(0);
    let rounds = numbers(&result["per_second"]);
    for (second, expected) in [(1, 50.0), (3, 10.0), (5, 0.0), (8, 50.0)] {
        assert!((rounds[second] - expected).abs() <= 2.0, "{rounds:?}");
    }
    assert!(
        !has_code(&result, "distorted") && !has_code(&result, "unsteady"),
        "{}",
        result["warnings"]
    );
}

#[test]
fn delay_and_loss_change_at_their_times() {
    assert_follows_changes(SIMULATED);
}

#[test]
fn a_bandwidth_changes_for_the_nodes_that_are_named() {
    for (change, floor) in [
        ("from = 'r0'\nbandwidth = '8mbit'", 100.0),
        ("to = 'r1'\ndownlink = '8mbit'", 100.0),
        ("from = 'r1'\nbandwidth = '8mbit'", 10.2),
    ] {
        let lab = Lab::with_file(
            "n.toml",
            &format!("bandwidth = '80mbit'\n[[change]]\nat = '1s'\n{change}"),
        );
        let result = lab
            .execute(&format!(
                "run --json {SIMULATED} --rto Fast -n 2 --network n.toml --traffic leader-block \
                 --traffic-set leader=fixed --traffic-set block.size=100kB --traffic-set done.count=all"
            ))
            .json(0);
        assert_near(&result, "floor_ms", floor, 1.0);
        assert_near(&result, "latency_ms/p50", floor, 15.0);
    }
}

#[test]
fn a_change_that_makes_no_sense_is_refused_with_its_line() {
    for (changes, cause) in [
        (
            "at = '5s'\nloss = '1%'\n[[change]]\nat = '2s'\nloss = '2%'",
            "line 5: this change is at 2s",
        ),
        ("loss = '1%'", "line 2: this change needs a time"),
        ("at = '1s'", "line 2: this change sets nothing"),
        (
            "at = '1s'\nfrom = 'r9'\nloss = '1%'",
            "line 2: there is no node r9",
        ),
        (
            "at = '1s'\nto = 'r1'\nbandwidth = '1mbit'",
            "line 2: bandwidth is that of a sender's",
        ),
        (
            "at = '1s'\nreorder = '1%'",
            "line 2: from r0 to r1, reorder needs a delay",
        ),
    ] {
        let lab = Lab::with_file("n.toml", &format!("[[change]]\n{changes}"));
        lab.execute("run --network n.toml")
            .assert_refused(2, &format!("n.toml, {cause}"));
    }
}

fn assert_downlink_drops_are_recorded(flags: &str) {
    let lab = Lab::new();
    let result = lab
        .execute(&format!(
            "run --json --proto udp --traffic raft --traffic-set snapshot.size=200kB --traffic-set \
             snapshot.every=1h --traffic-set every=1h --traffic-set heartbeat.every=1h \
             --downlink 1mbit --warmup 0 --duration 2s --capture --trace --out out {flags}"
        ))
        .json(0);
    let dropped = number(&result, "network/queue_drops");
    assert!(dropped > 100.0);
    let trace = fs::read_to_string(lab.path("out/trace.csv")).unwrap();
    assert_eq!(trace.matches(",r0,overflowed,r1,").count() as f64, dropped);
    let analysis = lab.execute("analyze out --json").json(0);
    let flows = analysis["flows"].as_array().unwrap().iter();
    assert_eq!(
        flows.map(|flow| number(flow, "dropped")).sum::<f64>(),
        dropped
    );
}

#[test]
fn what_a_downlink_drops_is_in_the_result_the_trace_and_the_capture() {
    assert_downlink_drops_are_recorded("--backend sim");
    for backend in ["netem", "loopback"] {
        let refused = Lab::new().execute(&format!(
            "run --proto rudp --downlink 1mbit --backend {backend}"
        ));
        refused.assert_refused(2, "cannot limit a downlink, as --backend switch can");
    }
}

#[test]
fn a_cut_takes_one_link_both_ways() {
    let lab = Lab::new();
    let flags =
        "--traffic all-to-all-votes --fault cut:r0-r3@1s+1s --duration 3s --trace --out out";
    let result = lab
        .execute(&format!("run --json {SIMULATED} {flags}"))
        .json(0);
    assert_eq!(number(&result, "requests/completed"), 60.0);
    let trace = fs::read_to_string(lab.path("out/trace.csv")).unwrap();
    let cut = |link: &str| trace.matches(link).count();
    assert!(cut(",r0,cut,r3,") > 0 && cut(",r3,cut,r0,") > 0);
    assert_eq!(cut(",cut,"), cut(",r0,cut,r3,") + cut(",r3,cut,r0,"));
}

/// Once r2 has crashed, there is no quorum without the restarted r1.
const RESTART: &str =
    "--rate 200 --delay 1ms --fault restart:r1@500ms+1s --fault crash:r2@4s --duration 6s";

fn assert_counts_again(result: &Value) {
    let node = &result["nodes"][1];
    assert!(node["restarts"] == 1 && node["crashed"] == false);
    assert!(number(node, "height") + 50.0 > number(result, "nodes/0/height"));
    assert!(numbers(&result["per_second"])[5] > 0.0);
    assert_eq!(numbers(&node["per_second"]["tx_bytes"]).len(), 6);
}

#[test]
fn a_restarted_replica_catches_up_and_counts_again() {
    for proto in ["rudp", "quic", "sctp"] {
        assert_counts_again(&simulate(&format!("{RESTART} --proto {proto}")));
    }
    let leader = simulate(
        "--rate 200 --view-timeout 500ms --fault restart:r0@1s+200ms --fault restart:r0@3s+1s --duration 8s",
    );
    assert_eq!(leader["nodes"][0]["restarts"], 2);
    assert_near(&leader, "per_second/7", 200.0, 5.0);
}

#[test]
fn a_restarted_process_counts_again() {
    assert_counts_again(&run(&format!("{RESTART} --proto tcp --tls")));
}

#[test]
fn a_restart_that_cannot_work_is_refused() {
    for (flags, cause) in [
        ("restart:r1@2s", "write a restart as restart:r0@2s+300ms"),
        ("restart:r1@8s+2s", "before it would start again"),
        (
            "restart:r1@1s+2s --fault restart:r1@2s+1s",
            "must be up again",
        ),
        ("restart:r1@1s+2s --fault crash:r1@2s", "for good"),
        ("restart:r1@1s+2s --fault restart:r2@2s+1s", "at most f = 1"),
        (
            "restart:r1@1s+2s --sig frost",
            "use a nonce or presignature",
        ),
        ("cut:r1@1s+2s", "write a cut link as"),
        ("cut:r1-r1@1s+2s", "no link to itself"),
    ] {
        Lab::new()
            .execute(&format!("run --fault {flags}"))
            .assert_refused(2, cause);
    }
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs the kernel of uml: make test-full"]
    fn netem_and_the_switch_follow_the_changes() {
        assert_follows_changes("--backend uml --proto rudp");
        assert_follows_changes("--backend uml --proto rudp --seed 1");
        assert_downlink_drops_are_recorded("--backend uml");
    }

    #[test]
    #[ignore = "needs the kernel of uml: make test-full"]
    fn a_replica_restarts_over_the_kernels_sctp() {
        let flags = "--backend uml --proto sctp --set sctp.stack=kernel --delay 10ms";
        assert_counts_again(&run(&format!("{RESTART} {flags}")));
    }
}
