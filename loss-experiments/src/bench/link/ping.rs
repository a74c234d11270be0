//! Runs ping over a link.

use std::time::Duration;

use super::{Link, Recorded};
use crate::{hosts::Hosts, lab::Halt, tools::Tool};

/// A ping of the usual size, with its headers.
pub(super) const FRAME_BYTES: usize = 98;
const INTERVAL: Duration = Duration::from_millis(10);

/// The round trip of each ping that was answered, in rising order.
pub(super) fn round_trips_ms(link: &Link<'_>) -> Result<Vec<f64>, Halt> {
    let impairment = link.config.impairment();
    let sending =
        [link.from, link.to].map(|end| impairment.capacity(end).bandwidth.time_for(FRAME_BYTES));
    // Pings that are closer would wait for each other.
    let ordered_jitter: Duration = [(link.from, link.to), (link.to, link.from)]
        .map(|(from, to)| impairment.link(from, to))
        .iter()
        .filter(|conditions| conditions.has_ordered_jitter())
        .map(|conditions| conditions.jitter.0)
        .sum();
    let interval = INTERVAL.max(2 * (sending[0].max(sending[1]) + ordered_jitter));
    let count = link.duration.div_duration_f64(interval).ceil();
    let linger = link.longest_round_trip() + Duration::from_secs(1);
    let mut command = link.hosts.command(link.from, Tool::PING.find()?)?;
    command
        .args([
            "-n",
            "-c",
            &count.to_string(),
            "-i",
            &interval.as_secs_f64().to_string(),
        ])
        .args([
            "-W",
            &linger.as_secs().to_string(),
            &Hosts::address(link.to).to_string(),
        ]);
    let output = Recorded::start(&mut command)?.finish(link, 2 * (link.duration + linger))?;

    let time = |line: &str| line.split_once("time=")?.1.split(' ').next()?.parse().ok();
    let mut times: Vec<f64> = output.lines().filter_map(time).collect();
    times.sort_by(f64::total_cmp);
    Ok(times)
}
