//! What a result says of its own run, in virtual time.

use serde_json::json;

use crate::support::{Lab, SIMULATED, has_code, number, simulate, warns};

#[test]
fn a_run_that_stopped_committing_is_stalled() {
    for faults in [
        "--fault blackout:r0@1s+9s --fault blackout:r1@1s+9s",
        "--fault pause:r2@1s+9s --fault pause:r3@1s+9s",
        "--fault blackout:r0@1s+8990ms --fault blackout:r1@1s+8990ms",
        "--fault crash:r0@6s",
        "--fault crash:r0@100ms --fault blackout:r1@5400ms+4500ms",
        "--duration 60s --fault blackout:r0@46s+13900ms --fault blackout:r1@46s+13900ms --rate 5",
    ] {
        let arguments = format!("run --json {SIMULATED} --delay 20ms {faults}");
        assert_eq!(Lab::new().execute(&arguments).json(1)["status"], "stalled");
    }
}

#[test]
fn a_run_that_carries_its_load_is_ok_however_short_its_view_timeout() {
    let result = simulate(
        "--rto Fast --delay 50ms --view-timeout 10ms --rate 100 --warmup 3s --duration 10s",
    );
    assert!(number(&result, "throughput_tps") > 90.0);
}

#[test]
fn a_short_run_on_a_long_path_is_not_overloaded() {
    let result = simulate("--network wan-aws --rate 100 --warmup 0 --duration 2s");
    assert!(number(&result, "throughput_tps") < 90.0);
    assert!(!has_code(&result, "overloaded"));
}

#[test]
fn a_load_that_is_not_carried_is_overloaded_and_unsteady() {
    let result = simulate("--delay 50ms --batch 1 --rate 15 --duration 10s");
    assert!(has_code(&result, "overloaded") && has_code(&result, "unsteady"));
    let slow = simulate("--execute 4s --rate 0.5 --duration 41s");
    assert!(
        warns(&slow, "only 0.244 of the 0.5 requests"),
        "{}",
        slow["warnings"]
    );
}

#[test]
fn a_dry_run_says_what_the_leader_would_need_and_writes_nothing() {
    let lab = Lab::new();
    let flags = "-n 30 --blocks payloads --payload 512 --bandwidth 1gbit";
    let forecast = |rate| {
        lab.execute(&format!("run --json --dry-run {flags} --rate {rate}"))
            .json(0)
    };
    let overloaded = forecast(20_000);
    assert!(has_code(&overloaded, "overloaded") && warns(&overloaded, "would need 2.4 Gbit/s"));
    assert_eq!(forecast(5_000)["warning_codes"], json!([]));
    assert!(lab.is_empty());
}

#[test]
fn a_run_that_carried_its_load_is_not_overloaded_whatever_was_forecast() {
    let result = simulate(
        "-n 2 --leader rotating --delay 50ms --batch 10 --rate 105 --warmup 3s --duration 5s",
    );
    assert!(number(&result, "throughput_tps") > 100.0 && !has_code(&result, "overloaded"));
}

#[test]
fn a_dry_run_refuses_and_warns_as_the_run_would() {
    let lab = Lab::new();
    let dry_run = |flags: &str| lab.execute(&format!("run --json --dry-run {flags}"));
    dry_run("--proto sctp --set sctp.stack=kernel --io poll")
        .assert_refused(2, "on a socket alone");
    let idle = dry_run("--set quic.congestion=bbr --queue 1s --burst 3").json(0);
    assert_eq!(
        idle["warning_codes"],
        json!(["no-effect", "no-effect", "no-effect"])
    );
    assert!(has_code(
        &dry_run("--backend sim --proto quic -n 200").json(0),
        "memory"
    ));
}

#[test]
fn twenty_requests_have_no_99th_percentile() {
    let ms = &simulate("--rate 1 --duration 20s")["latency_ms"];
    assert!(ms["p90"].is_number() && ms["p99"].is_null() && ms["p999"].is_null());
}

#[test]
fn duplicated_packets_are_not_counted_as_rejected() {
    let result = simulate("--proto quic --delay 5ms --duplicate 10%");
    assert_eq!(number(&result, "transport/rejected"), 0.0);
    assert!(!has_code(&result, "rejected"));
}
