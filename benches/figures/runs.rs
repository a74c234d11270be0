//! Consensus and the transports.

use serde_json::Value;

use crate::measure::{REPEATS, SECONDS, execute, interleaved, median};

fn compare_runs(rows: &[&str]) {
    println!("| Flags | Requests/s | p50, ms | p99, ms | Max, ms | Set-up, s |");
    println!("|---|--:|--:|--:|--:|--:|");
    let commands: Vec<_> = rows
        .iter()
        .map(|flags| format!("run --duration {SECONDS}s {flags}"))
        .collect();
    for (flags, results) in rows.iter().zip(interleaved(&commands)) {
        let [p50, p99, max] =
            ["p50", "p99", "max"].map(|p| median(&results, &format!("/latency_ms/{p}")));
        let (rate, setup) = (
            median(&results, "/throughput_tps"),
            median(&results, "/setup_s"),
        );
        println!("| `{flags}` | {rate:.0} | {p50:.1} | {p99:.1} | {max:.0} | {setup:.2} |");
    }
}

pub fn speed() {
    compare_runs(&[
        "--backend loopback --proto tcp",
        "--backend loopback --proto sctp",
        "--backend loopback --proto quic",
        "--backend loopback --proto rudp",
        "--backend loopback --proto dpdk",
        "--backend switch --proto tcp",
    ]);
}

pub fn loss() {
    compare_runs(&[
        "--loss 2% --proto sctp --rto Default",
        "--loss 2% --proto sctp --rto S50",
        "--loss 2% --proto tcp --rto Default",
        "--loss 2% --proto quic --rto Default",
        "--loss 2% --proto rudp --rto Default",
    ]);
}

pub fn transports() {
    let result = execute(&format!(
        "bench transport --repeats {REPEATS} --duration 500ms"
    ));
    println!("| Transport | I/O | RTT p50, µs | RTT p99, µs | Messages/s |");
    println!("|---|---|--:|--:|--:|");
    for row in result["rows"].as_array().unwrap() {
        let [proto, io] = ["proto", "io"].map(|key| row[key].as_str().unwrap());
        let [p50, p99, rate] =
            ["rtt_p50_us", "rtt_p99_us", "messages_per_s"].map(|key| row[key].as_f64().unwrap());
        println!("| {proto} | {io} | {p50:.1} | {p99:.1} | {rate:.0} |");
    }
}

/// The most that any of the four replicas has of `field`.
fn most_of_a_replica(result: &Value, field: &str) -> f64 {
    let replicas = result["nodes"].as_array().unwrap().iter().take(4);
    replicas
        .filter_map(|node| node[field].as_f64())
        .fold(0.0, f64::max)
}

pub fn idle() {
    println!("| Flags | Busiest replica, % of a core |");
    println!("|---|--:|");
    for proto in ["tcp", "sctp", "quic", "rudp --tls"] {
        // The one request that this rate allows falls into the warm-up.
        let result = execute(&format!(
            "run --rate 0.001 --duration {SECONDS}s --proto {proto}"
        ));
        println!(
            "| `--proto {proto}` | {:.2} |",
            most_of_a_replica(&result, "cpu_percent")
        );
    }
}

pub fn memory() {
    println!(
        "| Flags | Largest replica after {SECONDS} s, MiB | After {} s, MiB |",
        10 * SECONDS
    );
    println!("|---|--:|--:|");
    for flags in ["tcp", "rudp", "dpdk"].map(|proto| format!("--backend loopback --proto {proto}"))
    {
        let [short, long] = [SECONDS, 10 * SECONDS].map(|seconds| {
            most_of_a_replica(
                &execute(&format!("run --duration {seconds}s {flags}")),
                "max_rss_mib",
            )
        });
        println!("| `{flags}` | {short:.1} | {long:.1} |");
    }
}
