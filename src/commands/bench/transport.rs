//! `transport-lab bench transport`.

use loss_experiments::{
    LabError,
    bench::transport::{self, BenchConfig, BenchResult},
};

use crate::{
    commands,
    exit::Exit,
    output::{self, figure},
    progress, summary,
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
    let launcher = commands::launcher()?;
    let interrupt = commands::interrupt()?;
    let result =
        progress::with_bar(|on_step| transport::measure(config, &launcher, &interrupt, on_step))?;
    output::show(json, &result, || table(&result))?;
    Ok(Exit::done_unless(result.interrupted))
}

fn table(result: &BenchResult) -> String {
    let mut rows = vec![output::row(&[
        "proto",
        "io",
        "backend",
        "bytes",
        "RTT p50 µs",
        "RTT p99 µs",
        "messages/s",
        "Mbit/s",
    ])];
    for row in &result.rows {
        let proto = match &row.security {
            Some(security) => format!("{} + {security}", row.proto),
            None => row.proto.to_string(),
        };
        let io = match &row.dpdk_device {
            Some(device) => format!("dpdk {device}"),
            None => row.io.to_string(),
        };
        rows.push(vec![
            proto,
            io,
            row.backend.to_string(),
            output::grouped(row.size as u64),
            figure(row.rtt_p50_us),
            figure(row.rtt_p99_us),
            figure(row.messages_per_s),
            figure(row.mbit_per_s),
        ]);
    }
    let mut text = output::table(&rows, 3);
    if result.simulated {
        text += &format!("{}\n", summary::simulated(None));
    }
    text + &output::warnings(&result.warnings)
}
