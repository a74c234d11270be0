//! One large message a second over a long link, against the floor.

use profiles::NetworkProfile;
use serde_json::Value;

use crate::{
    kcp,
    measure::{execute, number},
};

/// The block is measured by itself, so nothing comes back.
const ONE_BLOCK: &str = "run -n 2 --traffic leader-block --traffic-set leader=fixed --traffic-set every=1s \
    --traffic-set done.at=r1 --traffic-set done.after=block --traffic-set done.count=1 --rto Fast";
const WARMUP: u32 = 10;
const SECONDS: u32 = 120;
const FLOOR_MS: f64 = 108.0;

fn run(flags: &str, size: &str, seconds: u32) -> Value {
    execute(&format!(
        "{ONE_BLOCK} --traffic-set block.size={size} --warmup {WARMUP}s --duration {seconds}s --seed 1 {flags}"
    ))
}

fn over_floor(result: &Value) -> [f64; 2] {
    let floor = number(result, "/floor_ms");
    ["p50", "p99"].map(|it| number(result, &format!("/latency_ms/{it}")) / floor)
}

/// `bytes` is of a second.
fn print_cell(arrived: f64, [p50, p99]: [f64; 2], bytes: f64) {
    if arrived < 0.95 * f64::from(SECONDS) {
        print!(" carries {:.0}% |", 100.0 * arrived / f64::from(SECONDS));
    } else {
        print!(" {p50:.2}, {p99:.2}; {:.2} MB |", bytes / 1e6);
    }
}

pub fn against_peers() {
    let losses = ["0%", "0.1%", "1%"];
    println!("| Transport | {} |", losses.join(" | "));
    println!("|---|--:|--:|--:|");
    for (name, flags) in [
        ("RUDP", "--proto rudp"),
        (
            "RUDP without repair",
            "--proto rudp --set rudp.repair=false",
        ),
        ("Linux CUBIC", "--proto tcp --set tcp.congestion=cubic"),
        ("Linux BBR", "--proto tcp --set tcp.congestion=bbr"),
        ("quinn CUBIC", "--proto quic --set quic.congestion=cubic"),
        ("quinn BBR", "--proto quic --set quic.congestion=bbr"),
        ("usrsctp", "--proto sctp"),
    ] {
        print!("| {name} |");
        for loss in losses {
            let link = format!("--backend virtual --delay 100ms --bandwidth 1gbit --loss {loss}");
            let result = run(&format!("{link} {flags}"), "1MB", SECONDS);
            let bytes = number(&result, "/network/bytes") / f64::from(SECONDS);
            print_cell(
                number(&result, "/requests/completed"),
                over_floor(&result),
                bytes,
            );
        }
        println!();
    }
    print!("| KCP |");
    for loss in losses {
        let link = format!("delay = '100ms'\nbandwidth = '1gbit'\nloss = '{loss}'");
        let network = NetworkProfile::parse("link", &link).unwrap();
        let (mut times, bytes) = kcp::blocks(&network, 1, 1_000_000, WARMUP + SECONDS);
        let mut times = times.split_off(times.len().min(WARMUP as usize));
        times.sort_by(f64::total_cmp);
        let rank = |percent: usize| (percent * times.len()).div_ceil(100).saturating_sub(1);
        let ratios = [50, 99].map(|it| times.get(rank(it)).map_or(f64::NAN, |ms| ms / FLOOR_MS));
        print_cell(
            times.len() as f64,
            ratios,
            bytes / f64::from(WARMUP + SECONDS),
        );
    }
    println!();
}

pub fn corners() {
    println!("| Size | Round trip | 0.1% | 0.1%, bursts of 4 | 5% | 5%, bursts of 4 |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (size, seconds) in [("100kB", 1_000), ("4MB", SECONDS)] {
        for delay_ms in [10, 150] {
            print!("| {size} | {} ms |", 2 * delay_ms);
            for loss in ["0.1%", "0.1% --burst 4", "5%", "5% --burst 4"] {
                let link = format!("--delay {delay_ms}ms --bandwidth 1gbit --loss {loss}");
                let result = run(&format!("--backend sim --proto rudp {link}"), size, seconds);
                let [p50, p99] = over_floor(&result);
                print!(" {p50:.2}, {p99:.2} |");
            }
            println!();
        }
    }
}

pub fn in_processes() {
    println!("| Loss | p50 and p99 over the floor | MB a second |");
    println!("|---|--:|--:|");
    for loss in ["0%", "1%"] {
        let link = format!("--delay 100ms --bandwidth 1gbit --loss {loss}");
        let result = run(
            &format!("--backend switch --proto rudp {link}"),
            "1MB",
            SECONDS,
        );
        let [p50, p99] = over_floor(&result);
        let megabytes = number(&result, "/network/bytes") / f64::from(SECONDS) / 1e6;
        println!("| {loss} | {p50:.2}, {p99:.2} | {megabytes:.2} |");
    }
}
