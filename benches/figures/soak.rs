//! Ten minutes of loss and blackouts on each reliable transport, all at once.

use serde_json::Value;

use crate::measure::{execute, number};

const MINUTES: usize = 10;
const PROTOCOLS: [&str; 5] = ["tcp", "sctp", "quic", "rudp", "dpdk"];
/// The delay lets the protocol, and not the cores that five runs share, set the closed loop's pace.
const CONDITIONS: &str = "--backend switch --rto S50 --loss 2% --delay 5ms";

fn mean_of_minute(series: &Value, minute: usize) -> f64 {
    let seconds = 60 * minute..60 * minute + 60;
    seconds
        .filter_map(|second| series[second].as_f64())
        .sum::<f64>()
        / 60.0
}

/// Of the last minute against the second, in percent.
fn change(series: &Value) -> f64 {
    100.0 * (mean_of_minute(series, MINUTES - 1) / mean_of_minute(series, 1) - 1.0)
}

fn print_row(proto: &str, result: &Value) {
    let nodes = result["nodes"].as_array().unwrap().iter();
    let memory = nodes.map(|node| change(&node["per_second"]["rss_mib"]));
    println!(
        "| {proto} | {} | {} | {} | {} | {:.0} | {:+.1}% | {:+.1}% |",
        result["status"].as_str().unwrap(),
        result["consensus"]["agreement"],
        result["requests"]["completed"],
        result["consensus"]["repeated_requests"],
        number(result, "/requests/oldest_unfinished_ms"),
        change(&result["per_second"]),
        memory
            .max_by(|one, other| one.abs().total_cmp(&other.abs()))
            .unwrap(),
    );
}

pub fn all() {
    let blackout = |index| format!(" --fault blackout:r{}@{}s+2s", index % 4, 20 * index + 5);
    let faults: String = (0..3 * MINUTES).map(blackout).collect();
    let soak = |proto| {
        execute(&format!(
            "run --proto {proto} {CONDITIONS} --duration {MINUTES}min{faults}"
        ))
    };
    let results = std::thread::scope(|scope| {
        let runs = PROTOCOLS.map(|proto| scope.spawn(move || soak(proto)));
        runs.map(|run| run.join().unwrap())
    });
    println!(
        "| `--proto` | Status | Agreement | Completed | Committed twice | Oldest unfinished, ms | Throughput | Memory, the node that changed most |"
    );
    println!("|---|---|---|--:|--:|--:|--:|--:|");
    for (proto, result) in PROTOCOLS.iter().zip(&results) {
        print_row(proto, result);
    }
}
