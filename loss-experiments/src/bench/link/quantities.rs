//! How each quantity is measured, and the value that is expected.

use std::time::Duration;

use profiles::{Percent, Span};
use transports::{
    datagram::{HEADER_BYTES, datagram_bytes},
    link::LinkStats,
};

use super::{
    Row,
    iperf::{self, Flow},
    link_under_test::{Link, Process},
};
use crate::{
    netlab::{programs::address, runner::Halt},
    tools::Tool,
};

/// Enough to tell 0.1% from none in two seconds.
const PROBES_PER_SECOND: f64 = 20_000.0;
const PROBE_BYTES: usize = 64;
/// A ping of the usual size, with its headers.
const PING_BYTES: usize = 98;
const MIN_PING_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn loss(link: &mut Link<'_>) -> Result<Row, Halt> {
    let conditions = link.impairment.link(link.from, link.to);
    let frame_bits = 8.0 * (PROBE_BYTES + HEADER_BYTES) as f64;
    let rate = bandwidth_limit(link)
        .map_or(f64::MAX, |bits| bits / frame_bits / 2.0)
        .min(PROBES_PER_SECOND);
    let mut row = Row {
        quantity: "loss".to_owned(),
        unit: "%".to_owned(),
        configured: Some(conditions.loss.percent()),
        ..Row::default()
    };
    let flow = Flow::Udp {
        bytes: PROBE_BYTES,
        per_second: rate,
    };
    let Some(received) = iperf::send(link, flow)?.filter(|it| it.packets > 0) else {
        row.method = iperf::NO_ANSWER.to_owned();
        return Ok(row);
    };
    let mut stats = LinkStats::default();
    stats.expose(&conditions, received.packets);
    // If delays differ, packets that are in flight at either end of the measured time are miscounted.
    let mut spread = 2 * conditions.jitter.0;
    if conditions.reorder != Percent::ZERO {
        spread += conditions.delay.0;
    }
    let percent = |count: f64| Some(100.0 * count / received.packets as f64);
    row.measured = percent(received.lost.saturating_sub(received.socket_drops) as f64);
    row.tolerance = percent(stats.tolerance() + rate * spread.as_secs_f64());
    row.method = format!("iperf3, {} UDP packets", received.packets);
    if conditions.duplicate != Percent::ZERO {
        row.method += ", with duplication off";
    }
    Ok(row)
}

pub(super) fn rtt(link: &mut Link<'_>) -> Result<Row, Halt> {
    let mut delay = Duration::ZERO;
    let mut jitter_ms = 0.0;
    let mut share_in_order = 1.0;
    for (from, to) in link.directions() {
        let conditions = link.impairment.link(from, to);
        delay += conditions.delay.0 + serialization_delay(link, from);
        jitter_ms += conditions.jitter.millis();
        share_in_order *= 1.0 - conditions.reorder.fraction();
    }
    let configured = Span(delay).millis();
    link.hosts.lab.start()?;
    let times = rtts_ms(link)?;
    let count = times.len() as f64;
    // The median of the pings that skipped no delay, which are the slowest.
    let median = (count * (1.0 - share_in_order / 2.0)).min(count - 1.0);
    Ok(Row {
        quantity: "rtt".to_owned(),
        unit: "ms".to_owned(),
        configured: Some(configured),
        measured: times.get(median as usize).copied(),
        tolerance: Some((0.05 * configured).max(0.3) + 3.0 * jitter_ms / count.max(1.0).sqrt()),
        method: format!("ping, median of {count} answers"),
        ..Row::default()
    })
}

pub(super) fn bandwidth(link: &mut Link<'_>) -> Result<Row, Halt> {
    let mut row = Row {
        quantity: "bandwidth".to_owned(),
        unit: "Mbit/s".to_owned(),
        method: iperf::NO_ANSWER.to_owned(),
        ..Row::default()
    };
    let Some(limit) = bandwidth_limit(link) else {
        if let Some(received) = iperf::send(link, Flow::Tcp)? {
            row.measured = Some(received.bits_per_s / 1e6);
            row.method = "iperf3, the payload of one TCP flow".to_owned();
        }
        return Ok(row);
    };
    let conditions = link.impairment.link(link.from, link.to);
    let bytes = datagram_bytes(link.impairment.profile.mtu);
    let frame_bits = 8.0 * (bytes + HEADER_BYTES) as f64;
    let delivered = (1.0 - conditions.loss.fraction()) * (1.0 + conditions.duplicate.fraction());
    let packets = limit / frame_bits * link.duration.as_secs_f64();
    let sampling_error = 4.0 * (conditions.loss_variance() / packets).sqrt() / delivered;
    row.configured = Some(limit / 1e6);
    row.tolerance = Some(sampling_error.max(0.1) * limit / 1e6);
    let per_second = 1.25 * limit / frame_bits;
    if let Some(received) = iperf::send(link, Flow::Udp { bytes, per_second })? {
        let read = received.packets.saturating_sub(received.lost).max(1) as f64;
        let with_headers = frame_bits / (8.0 * bytes as f64);
        let with_socket_drops = 1.0 + received.socket_drops as f64 / read;
        let bits_per_s = received.bits_per_s * with_headers * with_socket_drops / delivered;
        row.measured = Some(bits_per_s / 1e6);
        row.method = "iperf3, UDP at 125% of it; with headers, before loss".to_owned();
    }
    Ok(row)
}

/// The lower of the sender's uplink and the receiver's downlink in bits a second, if either is limited.
fn bandwidth_limit(link: &Link<'_>) -> Option<f64> {
    let uplink = link.impairment.capacity(link.from).bandwidth;
    let downlink = link.impairment.capacity(link.to).downlink;
    let limits = [uplink, downlink].map(|it| it.bits_per_second());
    limits.into_iter().flatten().min().map(|bits| bits as f64)
}

fn serialization_delay(link: &Link<'_>, host: u16) -> Duration {
    let capacity = link.impairment.capacity(host);
    capacity.bandwidth.time_for(PING_BYTES) + capacity.downlink.time_for(PING_BYTES)
}

/// The RTT of each ping that was answered, in ascending order.
fn rtts_ms(link: &Link<'_>) -> Result<Vec<f64>, Halt> {
    // Pings that are closer together than this would wait for each other.
    let mut spacing = serialization_delay(link, link.from).max(serialization_delay(link, link.to));
    for (from, to) in link.directions() {
        let conditions = link.impairment.link(from, to);
        if conditions.has_ordered_jitter() {
            spacing += conditions.jitter.0;
        }
    }
    let interval = MIN_PING_INTERVAL.max(2 * spacing);
    let count = link.duration.div_duration_f64(interval).ceil();
    let linger = link.max_rtt() + Duration::from_secs(1);
    let mut command = link.hosts.command(link.from, Tool::PING.find()?)?;
    command
        .args(["-n", "-c", &count.to_string()])
        .args(["-i", &interval.as_secs_f64().to_string()])
        .args(["-W", &linger.as_secs().to_string()])
        .arg(address(link.to).to_string());
    let output = Process::start(&mut command)?.finish(link, 2 * (link.duration + linger))?;

    let time = |line: &str| line.split_once("time=")?.1.split(' ').next()?.parse().ok();
    let mut times: Vec<f64> = output.lines().filter_map(time).collect();
    times.sort_by(f64::total_cmp);
    Ok(times)
}
