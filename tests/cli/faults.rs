//! Replicas that crash, pause and lag.

use std::time::{Duration, Instant};

use crate::support::{Lab, number, numbers, run};

#[test]
#[ignore = "waits long: make test-full"]
fn commits_resume_with_f_crashed_and_the_leader_among_them() {
    for flags in [
        "--proto sctp --rto S50 --leader fixed",
        "--proto tcp --leader rotating",
        "--proto quic --leader rotating",
        "--proto dpdk --backend loopback --tls --leader fixed",
        "--proto tcp --leader fixed -n 7 --fault crash:r1@500ms",
        "--proto sctp --rto S50 --leader rotating -n 7 --fault crash:r3@500ms",
    ] {
        let common = "--fault crash:r0@500ms --view-timeout 300ms --rate 200 --duration 3s";
        let result = run(&format!("{common} {flags}"));
        assert!(number(&result, "consensus/view_changes") >= 1.0, "{flags}");
        assert!(numbers(&result["per_second"])[2] > 0.0, "{flags}");
        assert_eq!(result["nodes"][0]["crashed"], true);
    }
}

#[test]
#[ignore = "waits long: make test-full"]
fn a_replica_paused_for_5_s_catches_up_and_joins_quorums_again() {
    for proto in ["tcp", "sctp"] {
        // Once r2 is gone, there is no quorum without r3.
        let faults = "--fault pause:r3@200ms+5s --fault crash:r2@6s";
        let result = run(&format!("--proto {proto} --rto S50 --duration 9s {faults}"));
        assert!(number(&result, "nodes/3/per_second/cpu_percent/2") < 2.0);
        assert!(number(&result, "nodes/3/height") > number(&result, "nodes/2/height"));
        assert!(numbers(&result["per_second"])[8] > 0.0);
        assert_eq!(number(&result, "consensus/view_changes"), 0.0);
    }
}

#[test]
fn with_f_plus_one_crashed_the_run_stalls_on_time_and_names_the_missing_replicas() {
    for (crashed, waited) in [
        ([2, 3], "waited for votes from r2, r3"),
        ([0, 1], "waited for a proposal from r0"),
    ] {
        let [first, second] = crashed.map(|id| format!("--fault crash:r{id}@500ms"));
        let start = Instant::now();
        let arguments = format!("run --json --warmup 0 --duration 2s --rate 200 {first} {second}");
        let result = Lab::new().execute(&arguments).json(1);
        assert!(
            start.elapsed() < Duration::from_secs(7),
            "it waited for a view timeout"
        );
        assert_eq!(result["status"], "stalled");
        let reason = result["reason"].as_str().unwrap();
        assert!(
            reason.contains("; view ") && reason.contains(waited),
            "{reason}"
        );
        assert!(number(&result, "requests/oldest_unfinished_ms") > 1_000.0);
    }
}

#[test]
fn a_run_in_which_nothing_completes_has_no_latency() {
    let arguments = "run --json --proto sctp --loss 100% --warmup 0 --duration 500ms";
    let result = Lab::new().execute(arguments).json(1);
    assert_eq!(result["status"], "stalled");
    assert!(result["latency_ms"]["p50"].is_null());
}

#[test]
fn a_run_in_which_nothing_is_due_blames_nobody() {
    let result = Lab::new()
        .execute("run --json --rate 0.01 --duration 200ms")
        .json(1);
    assert_eq!(result["reason"], "no request was due in the measured time");
}

#[test]
fn a_slow_leader_slows_every_round_and_a_slow_follower_none() {
    let fastest = |replica| {
        let result = run(&format!("--in-flight 1 --fault slow:{replica}+30ms"));
        number(&result, "latency_histogram/0/0")
    };
    assert!(fastest("r0") >= 4.0 * 30.0);
    assert!(fastest("r3") < 30.0);
}

#[test]
fn a_crash_at_the_time_of_a_report_or_just_before_the_end_is_its_last_report() {
    let faults = "--fault crash:r1@1s --fault crash:r2@1499.999ms";
    let result = run(&format!(
        "-n 7 --proto rudp --rate 100 --duration 1.5s {faults}"
    ));
    let [first, second] = [1, 2].map(|index| &result["nodes"][index]);
    assert_eq!(first["per_second"]["tx_bytes"].as_array().unwrap().len(), 1);
    assert!(first["crashed"] == true && second["crashed"] == true);
}
