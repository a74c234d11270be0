//! Causes that were planted: the result names each, `explain` agrees, and the advice helps.

use std::fs;

use serde_json::Value;

use crate::support::{Lab, SIMULATED, concurrently, number};

const PAYLOADS: &str = "--blocks payloads --payload 4KiB --batch 10";
const BLOCKS: &str = "--traffic leader-block --delay 40ms --traffic-set block.size=200kB";

/// The kind of each bottleneck, its cause in `explain`, and the flags that plant it.
fn planted() -> [(&'static str, &'static str, String); 7] {
    [
        (
            "uplink",
            "bandwidth",
            format!("{PAYLOADS} --delay 2ms --bandwidth 20mbit"),
        ),
        (
            "downlink",
            "bandwidth",
            format!("{PAYLOADS} --delay 2ms --downlink 5mbit --set sctp.max_burst=0"),
        ),
        ("cpu", "cpu", "--delay 1ms --execute 1ms".to_owned()),
        (
            "congestion-window",
            "congestion-window",
            format!(
                "{BLOCKS} --traffic-set every=2s --duration 10s --set idle_restart=true --set rudp.congestion=cubic"
            ),
        ),
        (
            "flow-window",
            "flow-window",
            format!("{BLOCKS} --rto Fast --set buffer=32KiB"),
        ),
        (
            "loss",
            "loss",
            "--delay 10ms --loss 10% --rate 100 --duration 4s".to_owned(),
        ),
        (
            "batching",
            "batching",
            "--delay 1ms --rate 100 --batch 1000 --batch-wait 50ms".to_owned(),
        ),
    ]
}

/// The result and its explanation, which are left in `out`.
fn traced(lab: &Lab, flags: &str) -> (Value, Value) {
    let result = lab.execute(&format!(
        "run --json --trace --out out --seed 1 --duration 2s {flags}"
    ));
    (result.json(0), lab.execute("explain out --json").json(0))
}

fn share(explanation: &Value, cause: &str) -> f64 {
    let mut parts = explanation["excess"].as_array().unwrap().iter();
    parts
        .find(|it| it["cause"] == cause)
        .map_or(0.0, |it| number(it, "share"))
}

/// Those of `kinds`, and then none.
pub fn planted_causes_are_found(transport: &str, kinds: &[&str]) {
    for (kind, cause, flags) in planted()
        .into_iter()
        .filter(|(kind, ..)| kinds.contains(kind))
    {
        let lab = Lab::new();
        let (result, explanation) = traced(&lab, &format!("{transport} {flags}"));
        let bottleneck = &result["bottleneck"];
        let context = format!(
            "{transport} {flags}: {bottleneck} {}",
            explanation["excess"]
        );
        assert_eq!(bottleneck["kind"], kind, "{context}");
        assert_eq!(explanation["excess"][0]["cause"], cause, "{context}");
        assert!(share(&explanation, "unknown") < 0.1, "{context}");
        assert_eq!(explanation["floor_ms"], result["floor_ms"]);
        assert!(
            number(&result, "floor_ms") <= number(&result, "latency_ms/p50"),
            "{context}"
        );
        let parts = explanation["excess"].as_array().unwrap().iter();
        let total: f64 = parts.map(|it| number(it, "ms")).sum();
        assert!(
            (total / number(&explanation, "excess_ms") - 1.0).abs() < 0.01,
            "{context}"
        );

        let advice = bottleneck["advice"].as_str().unwrap();
        assert!(bottleneck["detail"].as_str().unwrap().ends_with(advice));
        let cured = lab
            .execute(&format!("run --json --from out {advice}"))
            .json(0);
        let [before, after] = [&result, &cured].map(|it| number(it, "latency_ms/mean"));
        assert!(after < 0.9 * before, "{context}: from {before} to {after}");
    }
    let (result, _) = traced(&Lab::new(), &format!("{transport} --delay 40ms --rate 100"));
    assert_eq!(result["bottleneck"]["kind"], "delay", "{transport}");
    assert_eq!(result["floor_ms"], 310.0);
    let rtt = number(&result, "links/0/rtt_ms");
    assert!((70.0..130.0).contains(&rtt), "{transport}: {rtt}");
}

#[test]
fn each_planted_cause_is_found_on_each_simulated_transport() {
    concurrently(["sctp", "quic", "rudp"], |proto| {
        let kinds = planted().map(|(kind, ..)| kind);
        planted_causes_are_found(&format!("--backend sim --proto {proto}"), &kinds);
    });
}

#[test]
fn a_backlog_behind_full_blocks_and_chained_rounds_leave_nothing_unknown() {
    let wan = "--backend sim --proto quic --network wan-aws";
    let (result, explanation) = traced(
        &Lab::new(),
        &format!("{wan} --rate 500 --loss 1% --duration 10s"),
    );
    assert_eq!(result["bottleneck"]["advice"], "--batch 100");
    assert!(share(&explanation, "batching") > 0.5 && share(&explanation, "unknown") < 0.1);
    let (_, explanation) = traced(&Lab::new(), &format!("{wan} --proto rudp --traffic dag"));
    assert!(share(&explanation, "unknown") < 0.1, "{explanation}");
}

#[test]
fn a_few_long_timeouts_in_an_open_loop_are_loss() {
    let flags = "--backend sim --proto sctp --delay 5ms --loss 1% --rate 200 --duration 10s";
    let (result, explanation) = traced(&Lab::new(), flags);
    assert!(result["bottleneck"]["advice"] == "--rto Fast" && share(&explanation, "loss") > 0.9);
}

#[test]
fn rounds_that_end_together_keep_their_own_starts() {
    let flags = "--backend sim --proto sctp --delay 2ms --loss 4% --traffic raft --duration 6s";
    assert!(share(&traced(&Lab::new(), flags).1, "cpu") < 0.03);
}

#[test]
fn what_a_fault_costs_is_not_blamed_on_a_counter() {
    for fault in [
        "pause:r0@500ms+500ms",
        "crash:r0@500ms --view-timeout 300ms",
    ] {
        let flags = format!("--backend sim --proto quic --delay 10ms --rate 200 --fault {fault}");
        let (result, _) = traced(&Lab::new(), &flags);
        assert_eq!(result["bottleneck"]["kind"], "unknown", "{fault}");
    }
}

#[test]
fn a_stall_says_what_recovered_it() {
    for (transport, how) in [("sctp --rto S50", "rto"), ("quic", "pto"), ("rudp", "rto")] {
        let flags = format!("--backend sim --proto {transport} -n 3 --delay 1ms --loss 3%");
        let (result, explanation) = traced(&Lab::new(), &flags);
        let stalls = explanation["stalls"].as_array().unwrap();
        let named = stalls.iter().filter(|it| it["recovered_by"] == how).count();
        assert!(
            named > 3 && 2 * named > stalls.len(),
            "{transport}: {stalls:?}"
        );
        let link = &result["links"][0];
        assert!(
            number(link, &format!("recoveries/{how}")) > 0.0
                && number(link, "blocked_ms/recovery") > 10.0
        );
        assert!((2.0..30.0).contains(&number(link, "rtt_ms")), "{link}");
        assert_eq!(link["cwnd_bytes"].is_null(), transport == "rudp");
    }
}

#[test]
fn the_slowest_view_is_drawn_and_the_trace_is_written_for_perfetto() {
    let lab = Lab::with_file("mine.json", "{}");
    let flags = format!("{SIMULATED} --rto Fast -n 3 --delay 5ms --fault drop:r0-r2@500ms");
    let (result, explanation) = traced(&lab, &flags);
    assert_eq!(explanation["slowest"]["drops"][0]["link"], "r0->r2");
    let text = lab.execute("explain out --perfetto trace.json").stdout;
    assert!(text.contains("r0->r2  proposal  |x--"), "{text}");

    let trace: Value = serde_json::from_slice(&fs::read(lab.path("trace.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let count = |phase: &str, name: &str| {
        events
            .iter()
            .filter(|it| it["ph"] == phase && it["name"] == name)
            .count()
    };
    assert!((count("b", "view") as f64 - number(&result, "consensus/blocks")).abs() <= 2.0);
    assert_eq!(count("b", "proposal r0->r2"), count("e", "proposal r0->r2"));
    assert!(count("i", "lost") == 1 && count("C", "cwnd r0->r2") > 10);
    assert_eq!(
        lab.execute("explain out --perfetto trace.json").code,
        Some(0)
    );
    lab.execute("explain out --perfetto mine.json")
        .assert_refused(2, "move it away");

    let figures = lab.execute("report out --json").json(0)["figures"].to_string();
    for name in ["congestion-window-over-time", "rtt-over-time"] {
        assert!(figures.contains(name), "{figures}");
    }
}
