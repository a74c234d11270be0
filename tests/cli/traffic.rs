//! `--traffic`: its arithmetic, its presets, and its recordings.

use std::fs;

use serde_json::Value;

use crate::support::{Lab, SIMULATED, assert_near, concurrently, has_code, number, warns};

const PRESETS: [&str; 7] = [
    "leader-block",
    "coded-broadcast",
    "all-to-all-votes",
    "dag",
    "mempool",
    "gossip",
    "raft",
];

const VOTE_BEHIND_BULK: &str = r#"
every = "4s"
[[step]]
name = "bulk"
from = "r0"
to = "r1"
size = "10MB"
every = "4s"
[[step]]
name = "vote"
from = "r0"
to = "r1"
size = "200B"
work = "500ms"
priority = "high"
[done]
at = "r1"
after = "vote"
"#;

fn run(flags: &str) -> Value {
    let result = Lab::new().execute(&format!("run --json {flags}")).json(0);
    assert!(result["consensus"].is_null());
    result
}

/// `leader-block` with a fixed leader, and further `changes`.
fn block(changes: &str, flags: &str) -> Value {
    let changes = changes.replace(' ', " --traffic-set ");
    run(&format!(
        "--traffic leader-block --traffic-set leader=fixed --traffic-set {changes} {flags}"
    ))
}

fn assert_takes_one_round_trip(flags: &str) {
    let result = block(
        "block.size=1kB every=200ms",
        &format!("--delay 50ms --warmup 1s --duration 2s {flags}"),
    );
    assert_near(&result, "latency_ms/p50", 100.0, 3.0);
    assert_near(&result, "steps/0/p50_ms", 50.0, 3.0);
    assert_near(&result, "steps/1/p50_ms", 50.0, 3.0);
    assert_eq!(number(&result, "floor_ms"), 100.0);
    assert_eq!(number(&result, "requests/completed"), 10.0);
    assert_eq!(number(&result, "steps/0/messages"), 30.0);
    assert_eq!(number(&result, "steps/0/bytes"), 30_000.0);
    assert_eq!(result["nodes"].as_array().unwrap().len(), 4);
}

#[test]
fn a_small_block_and_its_votes_take_one_round_trip() {
    assert_takes_one_round_trip(SIMULATED);
}

#[test]
fn a_broadcast_takes_as_long_as_the_uplink_needs() {
    let flags = "-n 10 --rto Fast --bandwidth 100mbit --delay 10ms";
    let result = block(
        "block.size=1MB every=2s done.count=all",
        &format!("{SIMULATED} {flags}"),
    );
    assert_near(&result, "floor_ms", 740.0, 0.1);
    assert_near(&result, "latency_ms/p50", 740.0, 15.0);
}

fn assert_downlink_limits(flags: &str) {
    let flags = format!("-n 2 --rto Fast --downlink 20mbit --delay 10ms --duration 4s {flags}");
    let result = block(
        "block.size=1MB every=1s done.after=block done.at=r1 done.count=1",
        &flags,
    );
    assert_eq!(number(&result, "floor_ms"), 410.0);
    assert_near(&result, "latency_ms/p50", 410.0, 15.0);
}

#[test]
fn a_message_takes_as_long_as_the_downlink_needs() {
    assert_downlink_limits(SIMULATED);
}

#[test]
fn coding_spreads_a_broadcast_over_all_uplinks() {
    let flags = format!(
        "{SIMULATED} -n 33 --rto Fast --bandwidth 1gbit --delay 10ms --warmup 2s --duration 1s"
    );
    let [plain, coded] =
        ["none", "16/32"].map(|code| block(&format!("every=1s block.coded={code}"), &flags));
    for figure in ["latency_ms/p50", "floor_ms"] {
        assert!(
            number(&coded, figure) < 0.4 * number(&plain, figure),
            "{figure}"
        );
    }
    // 32 pieces of 125 kB, each passed on to 31 more nodes.
    assert_eq!(number(&coded, "steps/0/sent_bytes"), 32.0 * 32.0 * 125e3);
    assert_eq!(number(&coded, "steps/0/messages"), 32.0);
}

fn assert_vote_overtakes(flags: &str) {
    let lab = Lab::with_file("t.toml", VOTE_BEHIND_BULK);
    let vote = |priority: &str| {
        let result = lab.execute(&format!(
            "run --json -n 2 --traffic t.toml --traffic-set vote.priority={priority} --delay 50ms \
             --bandwidth 50mbit --queue 50ms --rto Fast --warmup 4s --duration 12s {flags}"
        ));
        number(&result.json(0), "steps/1/p50_ms")
    };
    let [high, normal] = ["high", "normal"].map(vote);
    assert!(
        high < 200.0 && normal > 1_000.0,
        "{flags}: {high} and {normal} ms"
    );
}

#[test]
fn a_vote_with_priority_does_not_wait_behind_a_long_message() {
    for proto in ["rudp", "quic", "sctp", "sctp --tls"] {
        assert_vote_overtakes(&format!("--backend sim --seed 1 --proto {proto}"));
    }
}

fn assert_sent_once(flags: &str) {
    let result = run(&format!(
        "--traffic all-to-all-votes --traffic-set vote.reliable=false --traffic-set every=200ms \
         --traffic-set done.count=2 --loss 5% --delay 10ms --rto Fast --duration 40s {flags}"
    ));
    let arrived = number(&result, "steps/0/bytes") / number(&result, "steps/0/sent_bytes");
    assert!((0.92..0.98).contains(&arrived), "{flags}: {arrived}");
    assert_near(&result, "steps/0/p50_ms", 10.0, 5.0);
}

#[test]
fn what_is_unreliable_is_lost_and_not_late() {
    for proto in ["rudp", "quic", "sctp", "udp"] {
        assert_sent_once(&format!("--backend sim --seed 1 --proto {proto}"));
    }
    let long = block("block.size=20kB block.reliable=false", SIMULATED);
    assert_eq!(number(&long, "steps/0/messages"), 75.0);
    let on_tcp = run("--dry-run --traffic dag --traffic-set block.reliable=false");
    assert!(warns(
        &on_tcp,
        "tcp cannot send once, so it sends block reliably"
    ));
}

#[test]
fn every_preset_runs_on_every_transport() {
    for preset in PRESETS {
        let transports = [
            "tcp --duration 1s",
            "sctp --backend sim --duration 2s",
            "quic --backend sim --duration 2s",
            "rudp --backend sim --duration 2s",
        ];
        for proto in transports {
            let result = run(&format!(
                "--traffic {preset} --warmup 0 --seed 1 --proto {proto}"
            ));
            let steps = result["steps"].as_array().unwrap();
            assert!(
                steps.iter().all(|step| number(step, "messages") > 0.0),
                "{preset} {proto}"
            );
            assert!(number(&result, "latency_ms/p50") > number(&result, "floor_ms"));
        }
    }
}

#[test]
fn a_dag_moves_at_the_pace_of_its_quorum_and_gossip_reaches_everyone() {
    let dag = run(&format!(
        "{SIMULATED} --traffic dag --delay 100ms --fault crash:r3@1s"
    ));
    assert_near(&dag, "throughput_tps", 10.0, 3.0);
    assert_eq!(number(&dag, "floor_ms"), 100.0);
    let gossip = run(&format!(
        "{SIMULATED} --traffic gossip -n 40 --delay 10ms --duration 3s"
    ));
    assert_eq!(number(&gossip, "steps/0/messages"), 3.0 * 39.0);
    assert!((20.0..=40.0).contains(&number(&gossip, "floor_ms")));
}

#[test]
fn without_a_period_a_round_starts_when_the_last_is_done() {
    let changes = "block.size=1kB every=none leader=rotating vote.work=5ms";
    let result = block(changes, &format!("{SIMULATED} --delay 10ms"));
    assert_eq!(number(&result, "floor_ms"), 25.0);
    assert_near(&result, "throughput_tps", 40.0, 2.0);
}

#[test]
fn each_sender_can_be_answered() {
    let changes = "block.from=all block.size=1kB vote.to=sender done.at=all done.count=all";
    let result = block(changes, &format!("{SIMULATED} --delay 10ms"));
    assert_eq!(number(&result, "floor_ms"), 20.0);
    assert_eq!(number(&result, "steps/1/messages"), 25.0 * 12.0);
}

#[test]
fn a_pattern_stalls_without_its_leader_and_goes_on_after_a_restart() {
    let raft = format!("run --json {SIMULATED} --traffic raft");
    let stalled = Lab::new()
        .execute(&format!("{raft} --fault crash:r0@2s"))
        .json(1);
    let reason = stalled["reason"].as_str().unwrap();
    assert!(
        reason.contains("round 150 waited for ack from majority"),
        "{reason}"
    );
    let restarted = Lab::new()
        .execute(&format!("{raft} --fault restart:r0@2s+3s"))
        .json(0);
    assert_eq!(restarted["per_second"][3], 0);
    assert_eq!(restarted["per_second"][7], 50);
}

#[test]
fn traffic_that_no_uplink_can_carry_is_named_with_its_rate() {
    let plan = block("every=400ms", "--dry-run --bandwidth 100mbit");
    assert!(has_code(&plan, "overloaded"));
    assert!(warns(
        &plan,
        "r0 would need 120 Mbit/s for this traffic, without headers, and its uplink has 100 Mbit/s"
    ));
    assert!(warns(
        &block("every=1s", "--dry-run --downlink 10mbit"),
        "r1 would need 16 Mbit/s"
    ));
    assert!(!has_code(
        &block("leader=rotating", "--dry-run --bandwidth 100mbit"),
        "overloaded"
    ));
}

#[test]
fn the_dissectors_read_each_lane_of_each_transport() {
    let transports = [
        "tcp",
        "sctp --backend sim",
        "quic --backend sim",
        "rudp --backend sim",
    ];
    concurrently(transports, |proto| {
        let lab = Lab::new();
        lab.execute(&format!(
            "run --json --traffic raft --traffic-set snapshot.size=50kB --traffic-set every=1h \
             --traffic-set snapshot.every=1h --traffic-set heartbeat.every=1h --warmup 0 \
             --traffic-set append.priority=high --traffic-set heartbeat.reliable=false \
             --duration 2s --capture --out out --proto {proto}"
        ))
        .json(0);
        let analysis = lab.execute("analyze out --json").json(0);
        for (step, messages, bytes) in [(0, 1, 50_000), (1, 3, 192), (2, 3, 12_000), (3, 3, 192)] {
            let found = &analysis["steps"][step.to_string()];
            assert!(
                found["messages"] == messages && found["bytes"] == bytes,
                "{proto}: {analysis}"
            );
        }
        assert_eq!(analysis["malformed"], 0);
    });
}

#[test]
fn a_slow_round_is_traced_to_its_lost_packet() {
    let lab = Lab::new();
    lab.execute(&format!(
        "run --json {SIMULATED} --traffic raft --traffic-set done.count=all --delay 1ms --set min=200ms \
         --fault drop:r0-r2@1059ms --duration 2s --trace --capture --out out"
    ))
    .json(0);
    let explanation = lab.execute("explain out --json").json(0);
    let stall = &explanation["stalls"][0];
    assert!(
        stall["cause"] == "loss" && stall["link"] == "r0->r2" && stall["frame"].is_u64(),
        "{explanation}"
    );
    assert!(
        stall["detail"]
            .as_str()
            .unwrap()
            .contains("the append from r0 to r2")
    );
}

#[test]
fn the_first_loss_costs_a_round_trip_and_repair_makes_up_for_the_later_ones() {
    let lab = Lab::new();
    let run = lab.execute(&format!(
        "run --json {SIMULATED} --rto Fast -n 2 --traffic leader-block --traffic-set leader=fixed \
         --traffic-set block.size=30kB --traffic-set done.at=r1 --traffic-set done.after=block \
         --traffic-set done.count=1 --traffic-set every=1s --delay 50ms --warmup 2s --duration 5s \
         --fault drop:r0-r1@990ms --fault drop:r0-r1@2990ms --trace --capture --out out"
    ));
    let repairs = number(&run.json(0), "transport/repairs");
    assert!(repairs > 0.0);
    let explanation = lab.execute("explain out --json").json(0);
    let stalls = explanation["stalls"].as_array().unwrap();
    assert!(
        stalls.len() == 1 && stalls[0]["cause"] == "loss",
        "{explanation}"
    );
    assert_eq!(number(&stalls[0], "start_s").round(), 1.0);

    let analysis = lab.execute("analyze out/capture.pcapng --json").json(0);
    let flows = analysis["flows"].as_array().unwrap();
    let flow = flows
        .iter()
        .find(|it| it["from"] == "r0" && it["to"] == "r1");
    assert!(number(flow.unwrap(), "repairs") >= repairs, "{analysis}");
    assert_eq!(number(&analysis, "malformed"), 0.0);
}

#[test]
fn a_sweep_ranks_transports_and_has_each_step() {
    let lab = Lab::new();
    let swept = lab.execute(
        "sweep --backend sim --seed 1 --traffic leader-block --traffic-set block.size=1kB,50kB \
         --proto quic,rudp --delay 20ms --repeats 2 --out out",
    );
    assert_eq!(swept.code, Some(0), "{}", swept.stderr);
    let mut steps = csv::Reader::from_path(lab.path("out/steps.csv")).unwrap();
    let rows = steps.deserialize().map(Result::unwrap);
    let rows: Vec<std::collections::BTreeMap<String, String>> = rows.collect();
    assert_eq!(rows.len(), 2 * 2 * 2 * 2);
    assert!(
        rows.iter()
            .all(|row| row["traffic"] == "leader-block" && row["consensus"].is_empty())
    );
    let page = fs::read_to_string(lab.path("out/report.html")).unwrap();
    assert!(page.contains("block.size=50kB") && !page.contains("hotstuff"));
    assert!(page.contains("Rounds/s") && !(page.clone() + &swept.stderr).contains("equests/s"));
    assert!(
        page.contains("Floor, ms") && page.contains("<td>block 20") && page.contains("steps.csv")
    );
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs the kernel of uml: make test-full"]
    fn the_arithmetic_holds_over_the_kernels_tcp() {
        assert_takes_one_round_trip("--backend uml --proto tcp");
        assert_downlink_limits("--backend uml --proto tcp");
    }

    #[test]
    #[ignore = "needs the kernel of uml: make test-full"]
    fn the_kernels_transports_have_their_lanes() {
        assert_vote_overtakes("--backend uml --proto tcp");
        assert_vote_overtakes("--backend uml --proto sctp --set sctp.stack=kernel");
        assert_sent_once("--backend uml --proto sctp --set sctp.stack=kernel");
    }
}
