//! Signature schemes, the other protocols, and the simulator.

use std::process::Command;

use crate::{
    measure::{PROGRAM, SECONDS, cost, execute, interleaved, median, median_of, number},
    runs::max_over_replicas,
};

const WAN: &str = "--network wan-aws --proto rudp --rto Fast --warmup 2s --duration 8s";

/// The throughput of four replicas if only their signatures took time.
pub fn ceiling() {
    let costs = execute("bench signatures --sig secp256k1 -n 4 --repeats 50");
    let [sign, verify] =
        ["sign_us", "verify_vote_us"].map(|name| number(&costs, &format!("/rows/0/{name}")));
    // A proposal and four votes; the leader verifies two, and each follower four.
    let all = 5.0 * sign + 14.0 * verify;
    let cores = number(&costs, "/machine/cores");
    // The leader signs, the followers share the cores, and the leader verifies.
    let path = sign + (2.0 / cores).ceil() * (4.0 * verify + sign) + 2.0 * verify;
    println!(
        "| Sign, µs | Verify, µs | All of a view, µs | Its critical path, µs | Requests/s at batch 50 |"
    );
    println!("|--:|--:|--:|--:|--:|");
    println!(
        "| {sign:.0} | {verify:.0} | {all:.0} | {path:.0} | {:.0} |",
        50e6 / path.max(all / cores)
    );
}

pub fn schemes() {
    println!("| `--sig` | Requests/s | p50, ms | Largest replica, MiB | Presignatures, MiB |");
    println!("|---|--:|--:|--:|--:|");
    let rows = [
        "secp256k1",
        "ed25519",
        "bls-multi",
        "bls-multi --verify combined",
        "bls-threshold",
        "frost",
        "threshold-ecdsa",
    ];
    let commands =
        rows.map(|flags| format!("run --backend loopback --duration {SECONDS}s --sig {flags}"));
    for (flags, results) in rows.iter().zip(interleaved(&commands)) {
        let [rate, p50, dealt] = [
            "/throughput_tps",
            "/latency_ms/p50",
            "/consensus/presignatures/mib_per_replica",
        ]
        .map(|it| median(&results, it));
        let memory = median_of(&results, |result| max_over_replicas(result, "max_rss_mib"));
        println!(
            "| `{flags}` | {rate:.0} | {p50:.1} | {memory:.0} | {:.1} |",
            dealt.max(0.0)
        );
    }
}

pub fn on_a_wan() {
    println!("| `--consensus` | p50, ms | Against HotStuff |");
    println!("|---|--:|--:|");
    let rows = ["hotstuff", "jolteon", "wendy"];
    let commands =
        rows.map(|name| format!("run --backend switch {WAN} --rate 200 --consensus {name}"));
    let latencies: Vec<_> = interleaved(&commands)
        .iter()
        .map(|results| median(results, "/latency_ms/p50"))
        .collect();
    for (name, p50) in rows.iter().zip(&latencies) {
        println!(
            "| {name} | {p50:.0} | {:+.0}% |",
            100.0 * (p50 / latencies[0] - 1.0)
        );
    }
}

pub fn simulator() {
    println!("| Replicas | p50 on `switch`, ms | On `sim` | Requests/s on `switch` | On `sim` |");
    println!("|--:|--:|--:|--:|--:|");
    for n in [4, 7] {
        let results = ["switch", "sim"]
            .map(|backend| execute(&format!("run {WAN} -n {n} --backend {backend}")));
        print!("| {n} |");
        for figure in ["/latency_ms/p50", "/throughput_tps"] {
            for result in &results {
                print!(" {:.0} |", number(result, figure));
            }
        }
        println!();
    }
    println!("\n| 30 simulated seconds on `wan-aws` | Time, s | Memory, MiB |");
    println!("|---|--:|--:|");
    for flags in [
        "-n 80 --proto rudp",
        "-n 80 --proto quic",
        "-n 400 --proto rudp",
        "-n 100 --proto quic --rto Fast --traffic leader-block",
        "-n 100 --proto quic --rto Fast --traffic dag",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let arguments = format!("run --backend sim --network wan-aws --duration 30s {flags}");
        let (seconds, mib) = cost(
            Command::new(PROGRAM)
                .args(arguments.split(' '))
                .current_dir(&folder),
        );
        println!("| `{flags}` | {seconds:.1} | {mib:.0} |");
    }
}
