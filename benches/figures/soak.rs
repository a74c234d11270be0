//! Ten minutes of loss and blackouts on each reliable transport, all at once.

use serde_json::Value;

use crate::measure::{execute, number};

const MINUTES: usize = 10;
/// So low that five runs fit on two cores, and an open loop shows whether all of it completes.
const RATE: usize = 500;

fn mean_of_minute(series: &Value, minute: usize) -> f64 {
    (60 * minute..60 * minute + 60)
        .filter_map(|second| series[second].as_f64())
        .sum::<f64>()
        / 60.0
}

pub fn all() {
    let blackout = |turn| format!(" --fault blackout:r{}@{}s+2s", turn % 4, 20 * turn + 5);
    let faults: String = (0..3 * MINUTES).map(blackout).collect();
    let flags = format!(
        "run --backend switch --rto S50 --loss 2% --rate {RATE} --duration {MINUTES}min{faults}"
    );
    let protocols = ["tcp", "sctp", "quic", "rudp", "dpdk"];
    let results = std::thread::scope(|scope| {
        let runs = protocols.map(|proto| {
            scope.spawn({
                let flags = &flags;
                move || execute(&format!("{flags} --proto {proto}"))
            })
        });
        runs.map(|run| run.join().unwrap())
    });
    println!(
        "| `--proto` | Status | Agreement | Completed | Oldest unfinished, ms | Throughput, last minute against second | Memory, the most of any node |"
    );
    println!("|---|---|---|--:|--:|--:|--:|");
    for (proto, result) in protocols.iter().zip(results) {
        let change = |series: &Value| {
            100.0 * (mean_of_minute(series, MINUTES - 1) / mean_of_minute(series, 1) - 1.0)
        };
        let nodes = result["nodes"].as_array().unwrap().iter();
        let memory = nodes
            .map(|node| change(&node["per_second"]["rss_mib"]))
            .fold(f64::MIN, f64::max);
        println!(
            "| {proto} | {} | {} | {} | {:.0} | {:+.1}% | {memory:+.1}% |",
            result["status"].as_str().unwrap(),
            result["consensus"]["agreement"],
            result["requests"]["completed"],
            number(&result, "/requests/oldest_unfinished_ms"),
            change(&result["per_second"]),
        );
    }
}
