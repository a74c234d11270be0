//! What a sweep adds to its runs, and what a report takes.

use std::{
    fs,
    process::Command,
    time::{Instant, SystemTime},
};

use serde_json::json;

use crate::measure::{PROGRAM, cost, execute};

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

/// Five hosts in namespaces, with the time taken from one saved result to the next.
pub fn on_hosts() {
    const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/testbed.sh");
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("hosts.ini"),
        "[replicas]\n10.9.0.[1:4]\n[clients]\n10.9.0.5",
    )
    .unwrap();
    let sweep = "sweep --inventory hosts.ini --batch 10,20,30,40,50,60,70,80,90 --repeats 1 --warmup 0 --duration 1s --out out";
    let start = SystemTime::now();
    let mut command = Command::new(TESTBED);
    cost(
        command
            .args(["5", PROGRAM])
            .args(sweep.split(' '))
            .current_dir(&folder),
    );
    let added = |point: u32, since: SystemTime| {
        let result = folder
            .path()
            .join(format!("out/point-{point}-repeat-1/run.json"));
        let saved = fs::metadata(result).unwrap().modified().unwrap();
        (
            saved.duration_since(since).unwrap().as_secs_f64() - 1.0,
            saved,
        )
    };
    let (first, mut since) = added(1, start);
    let mut max = 0f64;
    for point in 2..=9 {
        let (seconds, saved) = added(point, since);
        max = max.max(seconds);
        since = saved;
    }
    println!(
        "`--inventory` adds {first:.1} s to a sweep's first run, and at most {max:.1} s to each of eight more."
    );
}

/// Over copies of one real run, told apart by their settings, with five repeats of each point.
pub fn report() {
    let mut run = execute("run --proto sctp --rto S50 --loss 1% --duration 10s");
    println!("| Runs of 10 s | Time, s | Memory, MiB |");
    println!("|--:|--:|--:|");
    for runs in [2_000, 20_000] {
        let folder = tempfile::tempdir().unwrap();
        for index in 0..runs {
            let point = index / 5;
            run["config"]["proto"] = json!(["tcp", "sctp", "quic", "rudp"][point % 4]);
            run["config"]["loss"] = json!(format!("{}%", point / 4 % 10));
            run["config"]["batch"] = json!(1 + point / 40);
            run["config"]["seed"] = json!(index % 5);
            let own = folder.path().join(index.to_string());
            fs::create_dir(&own).unwrap();
            fs::write(own.join("run.json"), run.to_string()).unwrap();
        }
        // Otherwise the report would be timed while these files are written back.
        rustix::fs::sync();
        let (seconds, mib) = cost(Command::new(PROGRAM).arg("report").arg(folder.path()));
        println!("| {runs} | {seconds:.1} | {mib:.0} |");
    }
}
