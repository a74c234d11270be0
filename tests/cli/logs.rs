//! `-v`, `-vv` and `RUST_LOG`.

use crate::support::{Lab, has_code};

const LOSSY: &str = "run --json --backend sim --proto rudp --seed 1 --delay 5ms --loss 5% \
                     --warmup 0 --duration 1s --view-timeout 300ms --fault crash:r0@200ms \
                     --fault pause:r1@100ms+10ms";

fn has_line(log: &str, parts: &[&str]) -> bool {
    log.lines()
        .any(|line| parts.iter().all(|part| line.contains(part)))
}

#[test]
fn a_decision_is_logged_with_its_node_and_its_virtual_time_and_changes_nothing() {
    let quiet = Lab::new().execute(LOSSY);
    assert!(!quiet.stderr.contains("node{"), "{}", quiet.stderr);

    let verbose = Lab::new().execute(&format!("{LOSSY} -v"));
    let log = &verbose.stderr;
    assert!(has_line(log, &["name=r0", "t=0.200000s", "crashed"]));
    assert!(has_line(log, &["node{name=r", "at{t=", "retransmitting"]));
    assert!(has_line(log, &["name=r3", "changed view", "leader=r1"]));
    assert!(has_line(log, &["name=r1", "t=0.100", "paused"]));
    assert!(!log.contains("TRACE") && !log.contains("name=runner"));
    assert_eq!(verbose.json(0)["fingerprint"], quiet.json(0)["fingerprint"]);

    let packets = Lab::new().execute(&format!("-vv {LOSSY}")).stderr;
    assert!(has_line(&packets, &["TRACE", "name=r1", "transports::"]));
}

#[test]
fn rust_log_chooses_the_targets_in_every_process() {
    let flags = "run --proto rudp --warmup 0 --duration 100ms";
    let with = |filter: &str| {
        let script = format!(r#"RUST_LOG='{filter}' exec "$@""#);
        Lab::new().execute_within(&script, flags).stderr
    };
    let log = with("transports=debug");
    for node in ["r0", "r3", "c0"] {
        assert!(
            has_line(&log, &[&format!("name={node}"), "link up"]),
            "{log}"
        );
    }
    assert!(!log.contains("loss_experiments"), "{log}");
    assert!(with("transports=loud").contains("RUST_LOG is ignored"));
}

#[test]
fn a_real_run_warns_of_its_logs_and_a_level_without_logs_costs_nothing() {
    let flags = "run --json --proto rudp --rate 100 --warmup 0 --duration 100ms";
    for (filter, logs) in [("debug", true), ("warn", false), ("my_node=trace", false)] {
        let script = format!(r#"RUST_LOG={filter} exec "$@""#);
        let finished = Lab::new().execute_within(&script, flags);
        assert_eq!(has_code(&finished.json(0), "logging"), logs, "{filter}");
        assert_eq!(finished.stderr.contains("node{"), logs, "{filter}");
    }
}
