//! Simulated runs: what they print, their fingerprints and every figure of their results.

use std::fs;

use expect_test::expect_file;

use crate::support::{SIMULATE, Sandbox, digest, pin_environment};

/// The summary of each run, and its `run.json` with a line for each field.
fn simulate(cases: &[&str]) -> String {
    let mut text = String::new();
    for flags in cases {
        let sandbox = Sandbox::new();
        text += &sandbox.transcript(&format!("{SIMULATE} --out it {flags}"));
        let mut result = sandbox.json("it/run.json");
        pin_environment(&mut result);
        for (field, value) in result.as_object().unwrap() {
            let value = match field.as_str() {
                "latency_histogram" | "latency_by_second" => digest(value.to_string()),
                _ => value.to_string(),
            };
            text += &format!("{field}: {value}\n");
        }
        text += "\n";
    }
    let text = mask_time_after("presignatures in ", &text);
    mask_time_after("\"dealer_s\":", &text)
}

/// Replaces the number after each `prefix`, which is a real time, with `T`.
fn mask_time_after(prefix: &str, text: &str) -> String {
    let mut parts = text.split(prefix);
    let mut masked = parts.next().unwrap().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        masked += &format!("{prefix}T{rest}");
    }
    masked
}

#[test]
fn runs_over_each_transport_and_network_are_unchanged() {
    expect_file!["runs_transports.txt"].assert_eq(&simulate(&[
"--proto rudp --delay 2ms --loss 2%",
"--proto rudp --rto S50 --delay 2ms --loss 5% --sig ed25519 --leader rotating --clients 2",
"--proto rudp --rto Fast --delay 5ms --jitter 2ms --loss 5% --burst 3 --blocks payloads --payload 512 --batch 20",
"--proto rudp --rto Fast --network wan-aws -n 7 --consensus jolteon --rate 200 --warmup 500ms --duration 1s",
"--proto rudp --delay 2ms --reorder 10% --duplicate 5% --jitter 1ms --jitter-reorders --set rudp.congestion=cubic --mtu 1280 --batch 100",
"--proto rudp --rto S50 --delay 5ms --loss 3% --client-proto same --impair all --rate 500 --payload 64 --execute 100us",
"--proto quic --delay 5ms --loss 2% --bandwidth 10mbit --queue 20ms --client-proto same --impair all",
"--proto quic --rto Fast --delay 5ms --loss 5% --set quic.streams=per-message --consensus jolteon --leader rotating --sig ed25519",
"--proto udp --delay 5ms --loss 3% --view-timeout 50ms --batch 10",
"--proto rudp --delay 5ms --bandwidth 1mbit --blocks payloads --payload 1KiB --batch 5 --rate 2k --duration 1s",
"--proto rudp --rto S50 --delay 40ms --set sctp.ordered=false --view-timeout 200ms --warmup 0 --duration 1s",
]));
}

#[test]
fn runs_with_each_signature_scheme_are_unchanged() {
    expect_file!["runs_signatures.txt"].assert_eq(&simulate(&[
"--proto rudp --delay 10ms --sig bls-multi --vote-wait 1ms --key-aggregation plain",
"--proto rudp --delay 10ms --sig bls-threshold --verify combined",
"--proto rudp --delay 5ms --sig frost --fault crash:r1@100ms --view-timeout 200ms",
"--proto rudp --delay 5ms --sig threshold-ecdsa --presignatures 60 --leader rotating",
"--proto rudp --delay 10ms -n 7 --topology tree --tree-wait 30ms --view-timeout 150ms --fault crash:r1@100ms --duration 600ms",
]));
}

#[test]
fn runs_with_each_fault_are_unchanged() {
    expect_file!["runs_faults.txt"].assert_eq(&simulate(&[
"--proto rudp --delay 5ms --view-timeout 100ms --fault crash:r0@100ms --duration 500ms",
"--proto rudp --rto S50 --delay 5ms --consensus jolteon --view-timeout 100ms --fault pause:r0@50ms+200ms --fault slow:r3+2ms --duration 500ms",
"--proto rudp --rto S50 --delay 5ms --fault blackout:r1@50ms+150ms --fault partition:r0+r2@300ms+100ms --fault drop:r0-r3@20ms --duration 600ms",
"--proto rudp --delay 5ms --leader rotating --view-timeout 60ms --fault silent:r1 --duration 500ms",
"--proto rudp --delay 5ms --view-timeout 100ms --fault equivocate:r0 --duration 500ms",
"--proto rudp --delay 10ms --consensus wendy --view-timeout 200ms --fault hide-lock:r0 --fault slow:r3+40ms --rate 20 --duration 800ms",
"--proto rudp --delay 5ms --fault crash:r0@50ms --fault crash:r1@50ms --duration 6s --view-timeout 1s",
"--proto rudp --rto Fast --delay 5ms --loss 5% --client-proto same --impair all --blocks payloads --payload 8 --batch 2 --view-timeout 100ms --fault crash:r0@100ms --duration 500ms",
]));
}

#[test]
fn recordings_and_their_explanation_are_unchanged() {
    let sandbox = Sandbox::new();
    let mut text = sandbox.transcript(&format!(
        "{SIMULATE} --out it --proto rudp --rto S50 --delay 2ms --loss 8% --batch 10 --duration 1s \
         --view-timeout 200ms --fault crash:r0@600ms --trace --samples --capture"
    ));
    for name in ["it/trace.csv", "it/samples.csv"] {
        let contents = fs::read_to_string(sandbox.path(name)).unwrap();
        text += &format!("\n{name}: {}\n", digest(&contents));
        for line in contents.lines().take(10) {
            text += &format!("{line}\n");
        }
    }
    for arguments in ["explain it", "explain it --json"] {
        text += &format!("\n{}", sandbox.transcript(arguments));
    }
    expect_file!["recordings.txt"].assert_eq(&text);
}
