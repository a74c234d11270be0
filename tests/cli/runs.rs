//! Runs without faults, and what their results hold.

use crate::support::{Lab, has_code, number, numbers, run, simulate, warns};

pub fn assert_loss_within_5_sigma(result: &serde_json::Value, chance: f64) {
    let packets = number(result, "network/packets");
    let dropped = number(result, "network/dropped");
    let sigma = (packets * chance * (1.0 - chance)).sqrt();
    assert!(
        dropped > 0.0 && (dropped - packets * chance).abs() <= 5.0 * sigma,
        "{dropped} of {packets}"
    );
}

#[test]
fn the_first_command_commits_requests_prints_a_summary_and_saves_the_result() {
    let lab = Lab::new();
    let finished =
        lab.execute("run --proto sctp --rto S50 --warmup 200ms --duration 1500ms --seed 7");
    assert_eq!(finished.code, Some(0), "{finished:?}");
    assert!(finished.stdout.contains("requests/s") && finished.stdout.contains("p99"));

    let path = lab.path(finished.stderr.trim().strip_prefix("saved ").unwrap());
    assert!(path.starts_with(lab.path("results")));
    let result = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let completed = number(&result, "requests/completed");
    assert_eq!(
        (&result["format"], &result["status"]),
        (&1.into(), &"ok".into())
    );
    assert_eq!(result["config"]["backend"], "switch");
    assert_eq!(number(&result, "timers_ms/min"), 50.0);
    assert_eq!(
        number(&result, "consensus/certificate_bytes"),
        3.0 * 64.0 + 1.0
    );
    assert!((number(&result, "throughput_tps") * 1.5 - completed).abs() < 1.0);

    let per_second = numbers(&result["per_second"]);
    assert_eq!((per_second.len(), per_second.iter().sum()), (2, completed));
    let histogram = result["latency_histogram"].as_array().unwrap();
    assert_eq!(
        histogram
            .iter()
            .map(|bucket| number(bucket, "1"))
            .sum::<f64>(),
        completed
    );
    let latencies = ["p50", "p90", "p99", "p999", "max"].map(|p| number(&result["latency_ms"], p));
    assert!(latencies[0] > 0.0 && latencies.is_sorted());

    let nodes = result["nodes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(nodes.iter().map(|n| &n["name"])),
        ["r0", "r1", "r2", "r3", "c0"]
    );
    for field in [
        "cpu_percent",
        "max_rss_mib",
        "tx_bytes",
        "rx_bytes",
        "peak_tx_mbit_per_s",
    ] {
        assert!(
            nodes.iter().all(|node| number(node, field) > 0.0),
            "{field}"
        );
    }
}

#[test]
fn loopback_loses_sctp_packets_by_itself() {
    let result = run("--backend loopback --proto sctp --rto S50 --loss 4% --seed 7 --duration 2s");
    assert_loss_within_5_sigma(&result, 0.04);
    assert!(result["switch"].is_null());
}

#[test]
fn only_impair_all_reaches_the_clients_links() {
    let [replicas, all] = ["replicas", "all"].map(|links| {
        run(&format!(
            "--delay 20ms --in-flight 1 --impair {links} --duration 2s"
        ))
    });
    // Seven trips between replicas, and two between client and replicas.
    let fastest = |result| number(result, "latency_histogram/0/0");
    assert!(
        (140.0..180.0).contains(&fastest(&replicas)),
        "{}",
        fastest(&replicas)
    );
    assert!(fastest(&all) >= 180.0);
}

#[test]
fn the_nodes_and_the_switch_count_the_same_bytes() {
    for proto in ["tcp", "sctp"] {
        let result = run(&format!(
            "--proto {proto} --impair all --rate 500 --duration 3s"
        ));
        let nodes = result["nodes"].as_array().unwrap().iter();
        let sent: f64 = nodes.map(|node| number(node, "tx_bytes")).sum();
        let ratio = sent / number(&result, "network/bytes");
        assert!((0.95..1.05).contains(&ratio), "{proto}: {ratio}");
    }
}

#[test]
fn tcp_waits_for_the_minimum_rto_that_the_result_states() {
    // Above what a socket takes, so the route has to do it. With n = 2, every packet is needed.
    let result = run(
        "-n 2 --set min=400ms --loss 3% --seed 7 --batch 1 --in-flight 1 --warmup 0 --duration 4s",
    );
    assert_eq!(number(&result, "timers_ms/min"), 400.0);
    assert!(number(&result, "latency_ms/max") >= 400.0);
    assert_loss_within_5_sigma(&result, 0.03);
}

#[test]
fn open_loop_clients_deliver_their_rate_with_payloads_in_blocks() {
    let flags = "--rate 300 --clients 3 --payload 2KiB --blocks payloads --leader rotating";
    let result = simulate(&format!("--duration 3s {flags}"));
    assert!((270.0..330.0).contains(&number(&result, "throughput_tps")));
    assert!(number(&result, "nodes/6/tx_bytes") > 270.0 * 2048.0);
    assert!(result["config"]["in_flight"].is_null());
}

#[test]
fn no_reply_is_dropped_however_large_the_payloads() {
    let result = run("--backend loopback --payload 128KiB --duration 2s");
    assert_eq!(number(&result, "transport/queue_full"), 0.0);
}

#[test]
fn execution_time_bounds_throughput_and_an_overload_is_reported() {
    let result = simulate("--execute 10ms --rate 400");
    assert!(number(&result, "throughput_tps") <= 110.0);
    assert!(number(&result, "requests/unfinished") > 300.0);
    assert!(warns(&result, "of the 400 requests offered"));
}

#[test]
fn a_setting_without_effect_is_listed() {
    let result = run("--backend loopback --rto S50 --set sctp.ordered=false --rate 50");
    assert!(warns(&result, "--set sctp.ordered=false has no effect"));
    assert!(warns(&result, "tcp: initial is 1s, not 50ms"));
}

#[test]
fn without_user_namespaces_auto_uses_loopback_where_that_will_do() {
    // The limit is that of a user namespace which the test makes for itself.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
    let execute = |lab: &Lab, flags: &str| {
        let arguments = format!("run --json --warmup 0 --duration 1s --rto S50 {flags}");
        lab.execute_within(script, &arguments)
    };
    let result = execute(&Lab::new(), "--proto sctp --loss 1%").json(0);
    assert_eq!(result["config"]["backend"], "loopback");
    assert!(warns(&result, "the backend is loopback"));
    for flags in ["--proto tcp --loss 1% --out a/b", "--backend switch"] {
        let lab = Lab::new();
        execute(&lab, flags).assert_refused(3, "user.max_user_namespaces");
        assert!(lab.is_empty());
    }
}

mod exclusive {
    use super::*;

    #[test]
    #[ignore = "needs the cores to itself: make test-full"]
    fn at_2_percent_loss_default_waits_a_second_and_s50_has_twice_its_throughput() {
        let [default, s50] = ["Default", "S50"].map(|rto| {
            run(&format!(
                "--proto sctp --rto {rto} --loss 2% --seed 7 --warmup 0 --duration 6s"
            ))
        });
        assert!(number(&default, "latency_ms/max") > 1_000.0);
        assert!(number(&s50, "throughput_tps") >= 2.0 * number(&default, "throughput_tps"));
        assert!(number(&s50, "transport/retransmissions") > 0.0);
        assert_loss_within_5_sigma(&s50, 0.02);
    }

    #[test]
    #[ignore = "needs the cores to itself: make test-full"]
    fn the_cores_are_blamed_only_when_they_are_the_limit() {
        assert!(warns(
            &run("-n 7 --batch 400 --duration 4s"),
            "the cores, not the network"
        ));
        assert!(!has_code(&run("--delay 50ms --duration 2s"), "cpu-bound"));
    }
}
