//! The switch: its accuracy and its capacity.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use crate::measure::{REPEATS, SECONDS, execute, execute_with, median};

const PORTS: usize = 17;

pub fn link() {
    println!("| Flags | Loss, % | RTT, ms | Mbit/s | Dropped in the switch |");
    println!("|---|--:|--:|--:|--:|");
    for flags in [
        "--loss 0.1% --bandwidth 500mbit",
        "--loss 1% --delay 1ms --bandwidth 500mbit",
        "--loss 4% --delay 10ms --bandwidth 100mbit",
        "--loss 16% --delay 25ms --bandwidth 10mbit",
        "--delay 100ms --bandwidth 100mbit",
    ] {
        let result = execute(&format!("bench link --backend switch {flags}"));
        let rows = result["rows"].as_array().unwrap();
        let figures = rows.iter().map(|row| {
            let mark = if row["agrees"] == true { "" } else { " (off)" };
            format!("{}{mark}", row["measured"])
        });
        let drops = rows
            .iter()
            .filter_map(|row| row["network"]["switch_drops"].as_u64());
        println!(
            "| `{flags}` | {} | {} |",
            figures.collect::<Vec<_>>().join(" | "),
            drops.sum::<u64>()
        );
    }
}

pub fn switch() {
    println!("| {PORTS} ports | Packets/s forwarded | CPU, % of a core | Memory, MiB |");
    println!("|---|--:|--:|--:|");
    let flood = format!("'{}'", std::env::current_exe().unwrap().display());
    let rest = format!("sleep {SECONDS}");
    for (name, flags, last) in [
        ("idle", "", &rest),
        ("flooded", "", &flood),
        (
            "flooded, `--loss 1% --delay 100ms`",
            "--loss 1% --delay 100ms",
            &flood,
        ),
    ] {
        let arguments = format!(
            "exec --backend switch {flags} {}",
            "--host true ".repeat(PORTS - 1)
        );
        let results: Vec<_> = (0..REPEATS)
            .map(|_| execute_with(&arguments, &["--host", last]))
            .collect();
        let [packets, cpu, memory] = [
            "/network/packets",
            "/switch/cpu_percent",
            "/switch/max_rss_mib",
        ]
        .map(|field| median(&results, field));
        println!(
            "| {name} | {:.0} | {cpu:.2} | {memory:.0} |",
            packets / f64::from(SECONDS)
        );
    }
}

/// Sends from the last host to the others, round-robin, as fast as one core can.
pub fn flood() {
    let address = |host| {
        std::env::var(format!("LAB_ADDR_{host}"))
            .unwrap()
            .parse::<Ipv4Addr>()
    };
    let others: Vec<_> = (0..PORTS - 1)
        .map(|host| (address(host).unwrap(), 9))
        .collect();
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(SECONDS.into()) {
        for to in &others {
            socket.send_to(&[0; 128], to).unwrap();
        }
    }
}
