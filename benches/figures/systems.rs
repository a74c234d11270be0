//! etcd, unchanged, by the lab's figures and by its own.

use std::{fs, time::Instant};

use tempfile::tempdir;

use crate::measure::{execute, execute_in, median, number};

/// The sum over all members of the lines of their metrics that have all of `parts`.
fn own_metric(folder: &std::path::Path, parts: &[&str]) -> f64 {
    let mut sum = 0.0;
    for member in 0..3 {
        let text = fs::read_to_string(folder.join(format!("nodes/c0/r{member}.metrics"))).unwrap();
        for line in text
            .lines()
            .filter(|line| parts.iter().all(|it| line.contains(it)))
        {
            sum += line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        }
    }
    sum
}

pub fn etcd() {
    println!(
        "| Loss | Requests/s | p50, ms | p99, ms | Mean, ms | Mean by etcd | Puts | Puts by etcd |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    for loss in ["0%", "1%", "4%", "8%"] {
        let mut results = Vec::new();
        for _ in 0..3 {
            let folder = tempdir().unwrap();
            // Without a warm-up, since etcd counts from its start.
            let run =
                format!("run --system etcd -n 3 --delay 10ms --loss {loss} --warmup 0s --out .");
            let mut result = execute_in(folder.path(), &run, &[]);
            let [seconds, puts] = [
                "grpc_server_handling_seconds_sum",
                "grpc_server_handling_seconds_count",
            ]
            .map(|name| own_metric(folder.path(), &[name, "grpc_method=\"Put\""]));
            result["own_mean_ms"] = (1e3 * seconds / puts).into();
            result["own_puts"] = puts.into();
            result["puts"] = (number(&result, "/requests/completed")
                + number(&result, "/requests/unfinished"))
            .into();
            results.push(result);
        }
        print!("| {loss} |");
        for pointer in [
            "/throughput_tps",
            "/latency_ms/p50",
            "/latency_ms/p99",
            "/latency_ms/mean",
            "/own_mean_ms",
            "/puts",
            "/own_puts",
        ] {
            print!(" {:.1} |", median(&results, pointer));
        }
        println!();
    }
}

pub fn etcd_in_a_guest() {
    println!("| `--rate` | Real time, s | p50, ms |\n|--:|--:|--:|");
    for rate in [1, 10, 100] {
        let start = Instant::now();
        let result = execute(&format!(
            "run --system etcd -n 3 --backend uml --network wan-aws --duration 60s --rate {rate}"
        ));
        let seconds = start.elapsed().as_secs_f64();
        println!(
            "| {rate} | {seconds:.0} | {:.0} |",
            number(&result, "/latency_ms/p50")
        );
    }
}
