//! How each quantity is measured, and what it should come to.

use std::time::Duration;

use profiles::{Percent, Span};
use transports::{
    datagram::{HEADER_BYTES, datagram_bytes},
    link::Tally,
};

use super::{
    Link, Row,
    iperf::{self, Flow},
    ping,
};
use crate::lab::Halt;

/// Enough to tell 0.1% from none in two seconds.
const PROBES_PER_SECOND: f64 = 20_000.0;
const PROBE_BYTES: usize = 64;

pub(super) fn loss(link: &mut Link<'_>) -> Result<Row, Halt> {
    let impairment = link.config.impairment();
    let conditions = impairment.link(link.from, link.to);
    let frame_bits = 8.0 * (PROBE_BYTES + HEADER_BYTES) as f64;
    let limit = impairment.capacity(link.from).bandwidth.bits_per_second();
    let rate = limit
        .map_or(f64::MAX, |bits| bits as f64 / frame_bits / 2.0)
        .min(PROBES_PER_SECOND);
    let mut row = Row {
        quantity: "loss",
        unit: "%",
        configured: Some(conditions.loss.percent()),
        ..Row::default()
    };
    let Some(got) = iperf::send(
        link,
        Flow::Udp {
            bytes: PROBE_BYTES,
            per_second: rate,
        },
    )?
    .filter(|got| got.packets > 0) else {
        row.method = iperf::NO_ANSWER.to_owned();
        return Ok(row);
    };
    let mut tally = Tally::default();
    tally.expose(&conditions, got.packets);
    // The ends of the measured time can overtake the packets that are under way, if their delays differ.
    let unruly = conditions.reorder != Percent::ZERO;
    let spread = 2 * conditions.jitter.0
        + if unruly {
            conditions.delay.0
        } else {
            Duration::ZERO
        };
    let percent = |count: f64| Some(100.0 * count / got.packets as f64);
    row.measured = percent(got.lost.saturating_sub(got.socket_drops) as f64);
    row.tolerance = percent(tally.tolerance() + rate * spread.as_secs_f64());
    row.method = format!("iperf3, {} UDP packets", got.packets);
    if conditions.duplicate != Percent::ZERO {
        row.method += ", with duplication off";
    }
    Ok(row)
}

pub(super) fn round_trip(link: &mut Link<'_>) -> Result<Row, Halt> {
    let impairment = link.config.impairment();
    let ways = [(link.from, link.to), (link.to, link.from)];
    let one_way = |(from, to)| {
        let sending = impairment
            .capacity(from)
            .bandwidth
            .time_for(ping::FRAME_BYTES);
        impairment.link(from, to).delay.0 + sending
    };
    let configured = Span(ways.map(one_way).iter().sum()).millis();
    let jitter: f64 = ways
        .iter()
        .map(|(from, to)| impairment.link(*from, *to).jitter.millis())
        .sum();
    link.hosts.lab.start()?;
    let times = ping::round_trips_ms(link)?;
    // Of the pings that skipped no delay, which are the slowest.
    let in_order: f64 = ways
        .iter()
        .map(|(from, to)| 1.0 - impairment.link(*from, *to).reorder.fraction())
        .product();
    let middle = (times.len() as f64 * (1.0 - in_order / 2.0)).min(times.len() as f64 - 1.0);
    Ok(Row {
        quantity: "rtt",
        unit: "ms",
        configured: Some(configured),
        measured: times.get(middle as usize).copied(),
        tolerance: Some(
            (0.05 * configured).max(0.3) + 3.0 * jitter / (times.len().max(1) as f64).sqrt(),
        ),
        method: format!("ping, median of {} answers", times.len()),
        ..Row::default()
    })
}

pub(super) fn bandwidth(link: &mut Link<'_>) -> Result<Row, Halt> {
    let impairment = link.config.impairment();
    let (conditions, bytes) = (
        impairment.link(link.from, link.to),
        datagram_bytes(impairment.profile.mtu),
    );
    let limit = impairment
        .capacity(link.from)
        .bandwidth
        .bits_per_second()
        .map(|bits| bits as f64);
    let frame_bits = 8.0 * (bytes + HEADER_BYTES) as f64;
    let (flow, method) = match limit {
        Some(bits) => (
            Flow::Udp {
                bytes,
                per_second: 1.25 * bits / frame_bits,
            },
            "iperf3, UDP at 125% of it; with headers, before loss",
        ),
        None => (Flow::Tcp, "iperf3, the payload of one TCP flow"),
    };
    let got = iperf::send(link, flow)?;
    let passing = (1.0 - conditions.loss.fraction()) * (1.0 + conditions.duplicate.fraction());
    let by_chance = |bits: f64| {
        let packets = bits / frame_bits * link.duration.as_secs_f64();
        4.0 * (conditions.loss_variance() / packets).sqrt() / passing
    };
    let on_the_wire = |got: &iperf::Received| {
        let read = got.packets.saturating_sub(got.lost).max(1) as f64;
        frame_bits / (8.0 * bytes as f64) * (1.0 + got.socket_drops as f64 / read) / passing
    };
    Ok(Row {
        quantity: "bandwidth",
        unit: "Mbit/s",
        configured: limit.map(|bits| bits / 1e6),
        measured: got
            .as_ref()
            .map(|got| got.bits_per_s / 1e6 * limit.map_or(1.0, |_| on_the_wire(got))),
        tolerance: limit.map(|bits| by_chance(bits).max(0.1) * bits / 1e6),
        method: got.map_or(iperf::NO_ANSWER, |_| method).to_owned(),
        ..Row::default()
    })
}
