//! A stream under the Fast profile on a narrow link: alone, and beside iperf3's TCP.

use std::{
    env, fs,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use profiles::RtoProfile;
use serde_json::Value;
use transports::{Config, Event, PeerId, Protocol, Socket};

use crate::measure::{REPEATS, execute_with, median_of, number};

const WARMUP: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_secs(8);

/// The Mbit/s of payload of the stream, and of iperf3 if it competes by `congestion`.
fn measure(flags: &str, congestion: Option<&str>) -> [f64; 2] {
    let folder = tempfile::tempdir().unwrap();
    let program = env::current_exe().unwrap();
    let folder = folder.path();
    let stream = format!("'{}' stream", program.display());
    let enter = format!("cd '{}'", folder.display());
    let warmup = WARMUP.as_secs();
    let seconds = MEASURED.as_secs();
    let competitor = congestion.map_or("true".to_owned(), |name| {
        format!(
            "sleep 0.2; iperf3 -c $LAB_ADDR_1 -C {name} -O {warmup} -t {seconds} -J > competitor"
        )
    });
    let sender = format!("{enter}; ({competitor}) & {stream}");
    let receiver = format!("{enter}; iperf3 -s & {stream} > rate; sleep 1");
    execute_with(
        &format!("exec --backend switch --bandwidth 100mbit --delay 10ms {flags}"),
        &["--host", &sender, "--host", &receiver],
    );
    let read = |name| {
        serde_json::from_slice(&fs::read(folder.join(name)).unwrap_or_default())
            .unwrap_or(Value::Null)
    };
    [
        number(&read("rate"), ""),
        number(&read("competitor"), "/end/sum_received/bits_per_second") / 1e6,
    ]
}

pub fn sharing() {
    println!("| Competing flow | Flags | RUDP, Mbit/s | iperf3, Mbit/s |");
    println!("|---|---|--:|--:|");
    let rows = [
        ("", None),
        ("", Some("cubic")),
        ("--queue 20ms", Some("cubic")),
        ("--loss 5%", None),
    ];
    let rounds: Vec<_> = (0..REPEATS)
        .map(|_| rows.map(|(flags, competitor)| measure(flags, competitor)))
        .collect();
    for (row, (flags, competitor)) in rows.into_iter().enumerate() {
        let [own, other] = [0, 1].map(|flow| median_of(&rounds, |round| round[row][flow]));
        println!(
            "| {} | `{flags}` | {own:.1} | {other:.1} |",
            competitor.unwrap_or("nothing")
        );
    }
}

/// Host 0 sends messages of 1 MiB, and host 1 prints the rate at which they come.
pub fn run_host() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let id = PeerId(env::var("LAB_HOST").unwrap().parse().unwrap());
        let address = |id: PeerId| {
            let host: Ipv4Addr = env::var(format!("LAB_ADDR_{}", id.0))
                .unwrap()
                .parse()
                .unwrap();
            SocketAddr::from((host, 28_700))
        };
        let mut config = Config::new(id, [0, 1].map(PeerId).map(|id| (id, address(id))));
        config.profile = RtoProfile::load("Fast").unwrap();
        let mut link = Socket::bind(Protocol::Rudp, address(id))
            .unwrap()
            .join(config)
            .unwrap();
        let start = Instant::now();
        let message = vec![0; 1 << 20];
        let mut arrivals = Vec::new();
        loop {
            while id.0 == 0 && link.send(PeerId(1), message.clone().into()).is_ok() {}
            match tokio::time::timeout_at((start + WARMUP + MEASURED).into(), link.recv()).await {
                Ok(Ok(Event::Message { .. })) if start.elapsed() > WARMUP => {
                    arrivals.push(Instant::now())
                }
                Ok(Ok(_)) => {}
                Ok(Err(error)) => panic!("{error}"),
                Err(_) => break,
            }
        }
        if let [first, .., last] = arrivals[..] {
            let bits = 8 * message.len() * (arrivals.len() - 1);
            println!("{}", bits as f64 / 1e6 / (last - first).as_secs_f64());
        }
    });
}
