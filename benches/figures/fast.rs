//! What loss costs RUDP under the Fast profile.

use serde_json::Value;

use crate::measure::{SECONDS, interleaved, median, median_of, number};

const FAST: &str = "run --backend switch --proto rudp --rto Fast";

/// Each group begins with the row that its others are compared with.
fn compare(common: &str, groups: &[&[&str]]) {
    println!("| Flags | Requests/s | Share | p99, ms | p99 ratio | Bytes a block |");
    println!("|---|--:|--:|--:|--:|--:|");
    let rows: Vec<_> = groups
        .concat()
        .iter()
        .map(|flags| format!("{common} {flags}"))
        .collect();
    let mut results = interleaved(&rows).into_iter();
    let figures = |results: Vec<Value>| {
        let bytes = |one: &Value| number(one, "/network/bytes") / number(one, "/consensus/blocks");
        [
            median(&results, "/throughput_tps"),
            median(&results, "/latency_ms/p99"),
            median_of(&results, bytes),
        ]
    };
    for group in groups {
        let all: Vec<_> = results.by_ref().take(group.len()).map(figures).collect();
        for (flags, [rate, p99, bytes]) in group.iter().zip(&all) {
            let share = 100.0 * rate / all[0][0];
            let times = p99 / all[0][1];
            println!(
                "| `{flags}` | {rate:.0} | {share:.0}% | {p99:.1} | {times:.2} | {bytes:.0} |"
            );
        }
    }
}

pub fn under_loss() {
    compare(
        &format!("{FAST} --duration {SECONDS}s"),
        &[
            &["--loss 0", "--loss 1%", "--loss 8%", "--loss 16%"],
            &[
                "--impair all --client-proto same",
                "--impair all --client-proto same --loss 2%",
            ],
        ],
    );
    println!();
    compare(
        &format!("run --backend switch --duration {SECONDS}s"),
        &[&["--proto tcp", "--proto rudp", "--proto rudp --rto Fast"]],
    );
}

pub fn on_a_wan() {
    compare(
        &format!("{FAST} --network wan-aws --duration 120s"),
        &[&["--loss 0", "--loss 1%"]],
    );
}

/// Fast with its options turned off, one or two at a time.
pub fn options() {
    compare(
        &format!("{FAST} --loss 8% --duration {SECONDS}s"),
        &[&[
            "",
            "--set rudp.copies=0",
            "--set rudp.copies=0 --set rudp.probes=0",
            "--set rudp.copies=0 --set rudp.gaps=false",
            "--set rudp.copies=0 --set rudp.selective=false",
            "--set rudp.congestion=none",
            "--set ack_delay=10ms",
        ]],
    );
}
