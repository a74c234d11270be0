//! Consensus and the transports.

use serde_json::Value;

use crate::measure::{REPEATS, SECONDS, execute, interleaved, median, median_of, number};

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
        let rate = median(&results, "/throughput_tps");
        let setup = median(&results, "/setup_s");
        println!("| `{flags}` | {rate:.0} | {p50:.1} | {p99:.1} | {max:.0} | {setup:.2} |");
    }
}

pub fn speed() {
    compare_runs(&[
        "--backend loopback --proto tcp",
        "--backend loopback --proto tcp --batch 400 --in-flight 4000",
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
        "--loss 2% --proto sctp --rto Fast",
        "--loss 2% --proto tcp --rto Default",
        "--loss 2% --proto tcp --rto Fast",
        "--loss 2% --proto quic --rto Default",
        "--loss 2% --proto quic --rto Fast",
        "--loss 2% --proto rudp --rto Default",
        "--loss 2% --proto rudp --rto Fast",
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

/// The maximum of `field` over the replicas.
pub fn max_over_replicas(result: &Value, field: &str) -> f64 {
    let replicas = result["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["height"].is_u64());
    replicas
        .filter_map(|node| node[field].as_f64())
        .fold(0.0, f64::max)
}

pub fn scaling() {
    println!(
        "| Replicas | Quorum | Leader, CPU ms a block | Follower, CPU ms a block | Largest replica, MiB |"
    );
    println!("|--:|--:|--:|--:|--:|");
    let sizes = [4, 16, 64];
    let rows = sizes.map(|n| format!("run --backend loopback --duration {SECONDS}s -n {n}"));
    for (n, results) in sizes.into_iter().zip(interleaved(&rows)) {
        let per_block = |replicas: std::ops::Range<usize>| {
            median_of(&results, |result| {
                let percent = |node| number(result, &format!("/nodes/{node}/cpu_percent"));
                let percent = replicas.clone().map(percent).sum::<f64>() / replicas.len() as f64;
                10.0 * percent * f64::from(SECONDS) / number(result, "/consensus/blocks")
            })
        };
        let memory = median_of(&results, |result| max_over_replicas(result, "max_rss_mib"));
        println!(
            "| {n} | {} | {:.2} | {:.2} | {memory:.0} |",
            n - (n - 1) / 3,
            per_block(0..1),
            per_block(1..n)
        );
    }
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
            max_over_replicas(&result, "cpu_percent")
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
            max_over_replicas(
                &execute(&format!("run --duration {seconds}s {flags}")),
                "max_rss_mib",
            )
        });
        println!("| `{flags}` | {short:.1} | {long:.1} |");
    }
}
