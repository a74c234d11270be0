//! Runs iperf3 over a link, and reads what its receiving end saw.

use std::time::Duration;

use serde_json::Value;

use super::{Link, Recorded};
use crate::{LabError, hosts::Hosts, lab::Halt, tools::Tool};

pub(super) const NO_ANSWER: &str = "iperf3's own connection did not get through";
/// iperf3 opens a UDP test with one packet each way, and never resends either.
const ATTEMPTS: usize = 20;
/// From one of the receiver's reports to the next.
const INTERVAL_S: f64 = 0.1;
const START_UP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Flow {
    Tcp,
    Udp { bytes: usize, per_second: f64 },
}

pub(super) struct Received {
    /// The highest sequence number that came.
    pub packets: u64,
    pub lost: u64,
    /// Those of `lost` that crossed the link and found iperf3's socket full.
    pub socket_drops: u64,
    /// Of payload, while the flow was steady.
    pub bits_per_s: f64,
}

/// `None` if the link is too bad for iperf3.
pub(super) fn send(link: &Link<'_>, flow: Flow) -> Result<Option<Received>, Halt> {
    let round_trip = link.longest_round_trip();
    for port in (5201..).take(ATTEMPTS) {
        let handshake = || link.hosts.udp(link.from, ["OutDatagrams", "InDatagrams"]);
        let [asked, answered] = handshake()?;
        let server = start_server(link, port)?;
        let _client = start_client(link, port, flow)?;
        if matches!(flow, Flow::Udp { .. }) {
            if !link.wait_until(2 * START_UP + 10 * round_trip, || {
                Ok(handshake()?[0] > asked)
            })? {
                break;
            }
            let patience = Duration::from_millis(300) + 2 * round_trip;
            if !link.wait_until(patience, || Ok(handshake()?[1] > answered))? {
                continue;
            }
        }
        let output = server.finish(link, link.duration + 3 * START_UP + 20 * round_trip)?;
        let [socket_drops] = link.hosts.udp(link.to, ["RcvbufErrors"])?;
        return Ok(read(&output, socket_drops));
    }
    Ok(None)
}

fn start_server(link: &Link<'_>, port: u16) -> Result<Recorded, Halt> {
    let mut command = link.hosts.command(link.to, Tool::IPERF3.find()?)?;
    command.args([
        "--server",
        "--one-off",
        "--json",
        "--interval",
        &INTERVAL_S.to_string(),
    ]);
    command.args([
        "--port",
        &port.to_string(),
        "--bind",
        &Hosts::address(link.to).to_string(),
    ]);
    let server = Recorded::start(&mut command)?;
    let listening = format!(":{port:04X} 00000000:0000 0A");
    match link.wait_until(START_UP, || {
        Ok(link.hosts.read_proc(link.to, "tcp")?.contains(&listening))
    })? {
        true => Ok(server),
        false => Err(LabError::Failed("iperf3's server did not start".to_owned()).into()),
    }
}

fn start_client(link: &Link<'_>, port: u16, flow: Flow) -> Result<Recorded, Halt> {
    let mut command = link.hosts.command(link.from, Tool::IPERF3.find()?)?;
    command.args([
        "--client",
        &Hosts::address(link.to).to_string(),
        "--port",
        &port.to_string(),
    ]);
    command.args(["--time", &link.duration.as_secs().to_string()]);
    if let Flow::Udp { bytes, per_second } = flow {
        let rate = (per_second * 8.0 * bytes as f64).ceil();
        command.args([
            "--udp",
            "--length",
            &bytes.to_string(),
            "--bitrate",
            &rate.to_string(),
        ]);
        // iperf3 fails unless it gets the buffers that it asks for.
        let most = |name| {
            std::fs::read_to_string(format!("/proc/sys/net/core/{name}"))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        if let Some(bytes) = most("rmem_max").min(most("wmem_max")).min(Some(4u64 << 20)) {
            command.args(["--window", &bytes.to_string()]);
        }
    }
    Ok(Recorded::start(&mut command)?)
}

fn read(output: &str, socket_drops: u64) -> Option<Received> {
    let report: Value = serde_json::Deserializer::from_str(output)
        .into_iter()
        .next()?
        .ok()?;
    let intervals = report["intervals"]
        .as_array()?
        .iter()
        .map(|one| &one["sum"]);
    let intervals = intervals.filter_map(|sum| sum["bytes"].as_f64().zip(sum["seconds"].as_f64()));
    let intervals: Vec<_> = intervals.collect();
    // The first and the last that carried anything did so for only part of their time.
    let is_busy = |(bytes, _): &(f64, f64)| *bytes > 0.0;
    let (first, last) = (
        intervals.iter().position(is_busy)?,
        intervals.iter().rposition(is_busy)?,
    );
    // An interval of another length shows that the machine stood still, as the link then did.
    let is_timely = |(_, seconds): &(f64, f64)| (seconds / INTERVAL_S - 1.0).abs() < 0.5;
    let timely = intervals[first..=last]
        .windows(3)
        .filter(|around| around.iter().all(is_timely));
    let steady: Vec<_> = timely.map(|around| around[1]).collect();
    let steady = if steady.is_empty() { intervals } else { steady };
    let (bytes, seconds) = steady
        .iter()
        .fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let count = |key| report["end"]["sum"][key].as_u64().unwrap_or(0);
    Some(Received {
        packets: count("packets"),
        lost: count("lost_packets"),
        socket_drops,
        bits_per_s: 8.0 * bytes / seconds,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_leaves_out_the_ends_and_a_time_in_which_the_machine_stood_still() {
        let intervals = [
            vec![(1, 0.1)],
            vec![(100, 0.1); 3],
            vec![(150, 0.5), (0, 0.0), (120, 0.1), (100, 0.1), (1, 0.1)],
        ]
        .concat();
        let sum =
            |(bytes, seconds)| serde_json::json!({ "sum": { "bytes": bytes, "seconds": seconds } });
        let report =
            serde_json::json!({ "intervals": Vec::from_iter(intervals.into_iter().map(sum)) });
        assert_eq!(
            read(&report.to_string(), 0).unwrap().bits_per_s.round(),
            8_000.0
        );
    }
}
