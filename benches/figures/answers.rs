//! How well `explain`, `tune` and `compare` answer.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use crate::measure::{execute_in, median, number};

const PRESETS: [&str; 7] = [
    "all-to-all-votes",
    "coded-broadcast",
    "dag",
    "gossip",
    "leader-block",
    "mempool",
    "raft",
];

/// The part of the time above the floor that has no cause.
pub fn shares() {
    let protocols = ["tcp", "sctp", "quic", "rudp"];
    println!(
        "| Workload | {} |\n|---|--:|--:|--:|--:|",
        protocols.join(" | ")
    );
    let presets = PRESETS.map(|name| format!("--traffic {name}"));
    for workload in presets.iter().map(String::as_str).chain(["--rate 500"]) {
        print!("| `{workload}` |");
        for proto in protocols {
            let unknown = ["0", "1%"].map(|loss| {
                let folder = tempdir().unwrap();
                let network = format!("--backend virtual --network wan-aws --loss {loss} --seed 1");
                let run = format!("run {workload} {network} --proto {proto} --trace --out run");
                execute_in(folder.path(), &run, &[]);
                let explanation = execute_in(folder.path(), "explain run", &[]);
                let mut parts = explanation["excess"].as_array().unwrap().iter();
                let unknown = parts.find(|it| it["cause"] == "unknown");
                100.0 * unknown.map_or(0.0, |it| number(it, "/share"))
            });
            print!(" {:.1}, {:.1} |", unknown[0], unknown[1]);
        }
        println!();
    }
}

pub fn tune() {
    let flags = "--proto quic --delay 40ms --loss 1% --blocks payloads --payload 2KiB --rate 300";
    let folder = tempdir().unwrap();
    let execute = |arguments: &str| execute_in(folder.path(), arguments, &[]);
    let tuned = execute(&format!(
        "tune --backend sim {flags} --budget 30s --out tuned"
    ));
    println!("{} runs find {}.\n", tuned["runs"], tuned["best"]["set"]);
    println!("| Backend | `Default`, p99 ms | Tuned | Gain |\n|---|--:|--:|--:|");
    for backend in ["sim", "switch"] {
        let mut results: [Vec<Value>; 2] = Default::default();
        for seed in 9_001..=9_005 {
            for (rto, results) in ["Default", "tuned/best.toml"].iter().zip(&mut results) {
                results.push(execute(&format!(
                    "run --backend {backend} {flags} --rto {rto} --seed {seed}"
                )));
            }
        }
        let [before, after] = results.map(|it| median(&it, "/latency_ms/p99"));
        println!(
            "| {backend} | {before:.0} | {after:.0} | {:.1} |",
            before / after
        );
    }
}

/// No two sweeps have a seed in common, so nothing is paired.
pub fn gate() {
    let mut failures = [0; 2];
    let flags = "--backend sim --proto quic --loss 1% --rate 200 --batch-wait 0 --repeats 5";
    for trial in 0..100 {
        let folder = tempdir().unwrap();
        let execute = |arguments: &str| execute_in(folder.path(), arguments, &[]);
        let sweep = |index: usize, delay: &str, out: &str| {
            let seed = 3 * trial + index;
            execute(&format!(
                "sweep {flags} --seed {seed} --delay {delay} --out {out}"
            ));
        };
        sweep(0, "20ms", "base");
        for (index, delay) in ["20ms", "24ms"].into_iter().enumerate() {
            sweep(index + 1, delay, "new");
            let comparison = execute("compare base new --ignore delay");
            let mut rows = comparison["rows"].as_array().unwrap().iter();
            failures[index] += usize::from(rows.any(|it| it["verdict"] == "worse"));
            fs::remove_dir_all(folder.path().join("new")).unwrap();
        }
    }
    let [same, slower] = failures;
    println!("Of 100 comparisons, {same} fail with no change, and {slower} with 20% more delay.");
}
