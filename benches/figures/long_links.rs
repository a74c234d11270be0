//! The transports side by side, where the path and not the machine is the limit.

use crate::measure::{execute, number};

const PROTOCOLS: [&str; 4] = ["tcp", "sctp", "quic", "rudp"];

pub fn consensus() {
    println!("| `--proto` | `Default`, p50 ms | `Fast`, p50 ms |");
    println!("|---|--:|--:|");
    for proto in PROTOCOLS {
        print!("| {proto} |");
        for rto in ["Default", "Fast"] {
            let result = execute(&format!(
                "run --network wan-aws --batch 400 --proto {proto} --rto {rto}"
            ));
            print!(" {:.0} |", number(&result, "/latency_ms/p50"));
        }
        println!();
    }
}

pub fn streams() {
    println!("| Flags | raw-tcp | {} |", PROTOCOLS.join(" | "));
    println!("|---|--:|--:|--:|--:|--:|");
    for flags in [
        "--rto Fast --delay 50ms --bandwidth 100mbit",
        "--rto Fast --delay 100ms --set buffer=2MiB --repeats 1",
    ] {
        let protocols = PROTOCOLS.join(",");
        let result = execute(&format!(
            "bench transport --size 64KiB --proto {protocols} {flags}"
        ));
        print!("| `{flags}` |");
        for row in result["rows"].as_array().unwrap() {
            print!(" {:.1} |", number(row, "/mbit_per_s"));
        }
        println!();
    }
}
