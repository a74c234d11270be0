//! What a sweep adds to its runs, and what a report takes.

use std::{fs, process::Command, time::Instant};

use serde_json::json;

use crate::measure::{PROGRAM, execute};

pub fn overhead() {
    println!("| Sweep of ten runs of 1 s | Added to each, s |");
    println!("|---|--:|");
    for flags in [
        "--proto tcp,sctp",
        "--proto tcp,sctp --replicas 16 --tls",
        "--proto dpdk --batch 25,50",
    ] {
        let start = Instant::now();
        execute(&format!(
            "sweep {flags} --repeats 5 --warmup 0 --duration 1s"
        ));
        println!(
            "| `{flags}` | {:.2} |",
            start.elapsed().as_secs_f64() / 10.0 - 1.0
        );
    }
}

/// Over copies of one real run, told apart by their settings, with five repeats of each point.
pub fn report() {
    let mut run = execute("run --proto sctp --rto S50 --loss 1% --duration 10s");
    println!("| Runs of 10 s | Time, s | Memory, MiB |");
    println!("|--:|--:|--:|");
    for runs in [2_000, 20_000] {
        let folder = tempfile::tempdir().unwrap();
        for (index, point) in (0..runs).map(|index| (index, index / 5)) {
            run["config"]["proto"] = json!(["tcp", "sctp", "quic", "rudp"][point % 4]);
            run["config"]["loss"] = json!(format!("{}%", point / 4 % 10));
            run["config"]["batch"] = json!(1 + point / 40);
            let own = folder.path().join(index.to_string());
            fs::create_dir(&own)
                .and_then(|()| fs::write(own.join("run.json"), run.to_string()))
                .unwrap();
        }
        // Or the report would wait for the disk to take what was just written.
        rustix::fs::sync();
        let (seconds, mib) =
            crate::measure::cost(Command::new(PROGRAM).arg("report").arg(folder.path()));
        println!("| {runs} | {seconds:.1} | {mib:.0} |");
    }
}
