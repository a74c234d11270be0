//! Runs iperf3 over a link, and reads what its receiving end saw.
//!
//! iperf3 starts and ends a test over a TCP connection, which heavy loss stalls, and never resends
//! the packets that open a UDP test. So loss begins once data flows, and a signal ends the test.

use std::{fs, io, time::Duration};

use procfs_core::{
    ExplicitSystemInfo, FromReadSI,
    net::{TcpNetEntries, TcpState},
};
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::Value;

use super::link_under_test::{Link, Process};
use crate::{
    LabError,
    netlab::{programs::address, runner::Halt},
    tools::Tool,
};

pub(super) const NO_ANSWER: &str = "nothing that iperf3 sent got through";
const PORT: u16 = 5201;
/// The time between the receiver's reports.
const INTERVAL: Duration = Duration::from_millis(100);
const START_UP: Duration = Duration::from_secs(10);
/// More segments than iperf3's control connection and the handshake of a TCP test need.
const SET_UP_SEGMENTS: u64 = 20;

#[derive(Clone, Copy)]
pub(super) enum Flow {
    Tcp,
    Udp { bytes: usize, per_second: f64 },
}

pub(super) struct Received {
    /// The packets sent, going by the highest sequence number received.
    pub packets: u64,
    pub lost: u64,
    /// Those of `lost` that crossed the link and found iperf3's socket full.
    pub socket_drops: u64,
    /// The goodput while the flow was steady.
    pub bits_per_s: f64,
}

/// Starts a flow, and then the link's loss. `None` if the link is too bad for iperf3.
pub(super) fn send(link: &mut Link<'_>, flow: Flow) -> Result<Option<Received>, Halt> {
    let rtt = link.max_rtt();
    let server = start_server(link)?;
    let _client = start_client(link, flow)?;
    let has_begun = link.wait_until(2 * START_UP + 10 * rtt, || {
        Ok(match flow {
            Flow::Tcp => link.receiver().count("Tcp", &["InSegs"])? > SET_UP_SEGMENTS,
            Flow::Udp { .. } => link.receiver().count("Udp", &["InDatagrams"])? > 1,
        })
    })?;
    link.hosts.lab.start()?;
    if !has_begun {
        return Ok(None);
    }
    // Wait until the packets that were sent before loss began have arrived, and are reported.
    link.wait(rtt + 2 * INTERVAL)?;
    let socket_drops = || link.receiver().count("Udp", &["RcvbufErrors"]);
    let earlier_drops = socket_drops()?;
    link.wait(link.duration)?;
    let socket_drops = socket_drops()? - earlier_drops;
    server.program.signal(Signal::TERM);
    let output = server.finish(link, START_UP)?;
    Ok(read(&output, link.duration, socket_drops))
}

fn start_server(link: &Link<'_>) -> Result<Process, Halt> {
    let mut command = link.hosts.command(link.to, Tool::IPERF3.find()?)?;
    command
        .args(["--server", "--one-off", "--json"])
        .args(["--interval", &INTERVAL.as_secs_f64().to_string()])
        .args(["--port", &PORT.to_string()])
        .args(["--bind", &address(link.to).to_string()]);
    let server = Process::start(&mut command)?;
    if !link.wait_until(START_UP, || Ok(is_listening(link)?))? {
        return Err(LabError::Failed("iperf3's server did not start".to_owned()).into());
    }
    Ok(server)
}

fn is_listening(link: &Link<'_>) -> io::Result<bool> {
    // Only the byte order matters to the table of sockets.
    let system = ExplicitSystemInfo {
        boot_time_secs: 0,
        ticks_per_second: 0,
        page_size: 0,
        is_little_endian: cfg!(target_endian = "little"),
    };
    let table = link.receiver().read_proc("tcp")?;
    let sockets = TcpNetEntries::from_read(table.as_bytes(), &system).map_err(io::Error::other)?;
    let mut sockets = sockets.0.iter();
    Ok(sockets.any(|it| it.state == TcpState::Listen && it.local_address.port() == PORT))
}

fn start_client(link: &Link<'_>, flow: Flow) -> Result<Process, Halt> {
    let mut command = link.hosts.command(link.from, Tool::IPERF3.find()?)?;
    command
        .args(["--client", &address(link.to).to_string()])
        .args(["--port", &PORT.to_string(), "--time", "0"]);
    if let Flow::Udp { bytes, per_second } = flow {
        let rate = (per_second * 8.0 * bytes as f64).ceil();
        command
            .args(["--udp", "--length", &bytes.to_string()])
            .args(["--bitrate", &rate.to_string()]);
        // iperf3 fails unless it gets the buffers that it asks for.
        if let (Some(receive), Some(send)) = (sysctl("rmem_max"), sysctl("wmem_max")) {
            command.args(["--window", &receive.min(send).min(4 << 20).to_string()]);
        }
    }
    Ok(Process::start(&mut command)?)
}

fn sysctl(name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/sys/net/core/{name}")).ok()?;
    text.trim().parse().ok()
}

/// One of the receiver's reports. TCP's have no packets.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Interval {
    end: f64,
    seconds: f64,
    bytes: f64,
    packets: i64,
    /// Below zero if more packets came late than went missing.
    lost_packets: i64,
}

/// Sums the server's reports on the last `duration` of the test.
fn read(output: &str, duration: Duration, socket_drops: u64) -> Option<Received> {
    let mut values = serde_json::Deserializer::from_str(output).into_iter();
    let report: Value = values.next()?.ok()?;
    let intervals = report["intervals"].as_array()?.iter();
    let mut intervals: Vec<_> = intervals
        .filter_map(|one| Interval::deserialize(&one["sum"]).ok())
        .collect();
    let from = intervals.last()?.end - duration.as_secs_f64();
    intervals.retain(|one| one.end > from);
    let count = |field: fn(&Interval) -> i64| intervals.iter().map(field).sum::<i64>().max(0);
    Some(Received {
        packets: count(|one| one.packets) as u64,
        lost: count(|one| one.lost_packets) as u64,
        socket_drops,
        bits_per_s: steady_rate(&intervals),
    })
}

fn steady_rate(intervals: &[Interval]) -> f64 {
    // An interval of another length shows that the machine stalled, and the link with it.
    let is_timely = |one: &Interval| (one.seconds / INTERVAL.as_secs_f64() - 1.0).abs() < 0.5;
    let timely = intervals.windows(3).filter(|it| it.iter().all(is_timely));
    let mut steady: Vec<_> = timely.map(|around| &around[1]).collect();
    if steady.is_empty() {
        steady.extend(intervals);
    }
    let bytes: f64 = steady.iter().map(|one| one.bytes).sum();
    let seconds: f64 = steady.iter().map(|one| one.seconds).sum();
    8.0 * bytes / seconds
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_start_and_a_stall_of_the_machine_are_left_out() {
        let intervals = [
            vec![(900, 0.1); 3],
            vec![(100, 0.1); 4],
            vec![(150, 0.5), (0, 0.0), (120, 0.1), (100, 0.1), (1, 0.1)],
        ];
        let mut end = 0.0;
        let report = |(bytes, seconds): (u64, f64)| {
            end += seconds;
            json!({"sum": {"end": end, "seconds": seconds, "bytes": bytes, "lost_packets": 1}})
        };
        let reports: Vec<_> = intervals.concat().into_iter().map(report).collect();
        let output = json!({ "intervals": reports }).to_string();
        let received = read(&output, Duration::from_millis(1_150), 0).unwrap();
        assert_eq!((received.bits_per_s.round(), received.lost), (8_000.0, 9));
    }
}
