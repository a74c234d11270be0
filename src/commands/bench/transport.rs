//! `transport-lab bench transport`.

use loss_experiments::{
    LabError,
    bench::transport::{self, BenchConfig, BenchResult, Row},
};

use crate::{
    Exit, commands,
    output::{self, figure},
};

/// Ping-pong and streaming between two processes, beside raw sockets
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab bench transport
  transport-lab bench transport --proto tcp,quic --size 128,64KiB --tls
  transport-lab bench transport --proto rudp --io socket,poll,dpdk
  transport-lab bench transport --proto sctp,rudp --rto S50 --loss 1% --duration 2s

On a network that impairs nothing, the backend `auto` is loopback here.")]
pub struct Args {
    #[command(flatten)]
    config: BenchConfig,
}

pub fn execute(Args { config }: &Args, json: bool) -> Result<Exit, LabError> {
    let (launcher, interrupt) = (commands::launcher()?, commands::interrupt()?);
    let result =
        super::with_progress(|tell| transport::measure(config, &launcher, &interrupt, tell))?;
    output::show(json, &result, || table(&result))?;
    Ok(Exit::done_unless(result.interrupted))
}

fn table(result: &BenchResult) -> String {
    let heading = [
        "proto",
        "io",
        "backend",
        "bytes",
        "RTT p50 µs",
        "RTT p99 µs",
        "messages/s",
        "Mbit/s",
    ];
    let cells = |row: &Row| {
        let security = row.security.iter().map(|security| format!(" + {security}"));
        let io = row
            .dpdk_device
            .as_ref()
            .map_or(row.io.to_string(), |device| format!("dpdk {device}"));
        let names = [
            row.proto.to_string() + &security.collect::<String>(),
            io,
            row.backend.to_string(),
        ];
        let figures = [
            row.rtt_p50_us,
            row.rtt_p99_us,
            row.messages_per_s,
            row.mbit_per_s,
        ];
        [
            &names[..],
            &[output::grouped(row.size as u64)],
            &figures.map(figure),
        ]
        .concat()
    };
    let rows = [heading.map(String::from).to_vec()]
        .into_iter()
        .chain(result.rows.iter().map(cells));
    output::table(&rows.collect::<Vec<_>>(), 3) + &output::warnings(&result.warnings)
}
