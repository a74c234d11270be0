//! What a trace says of a link's transport: its gauges, its limits and its recoveries.

use transports::monitor::{Limit, Recovery};

use super::{
    history::{History, Link, Loss},
    time::{Interval, Micros, within},
};
use crate::netlab::recording::trace::{Event, EventKind};

/// How much earlier than the transport reckons a lost packet may have been sent, beside a round trip.
const SLACK: Micros = 10_000;

/// Adds `event` to the link from its node to its peer.
pub(super) fn add(history: &mut History, at: Micros, event: Event) {
    let Event {
        node, peer, number, ..
    } = event;
    match (event.kind.limit(), event.kind.recovery()) {
        (Some(limit), _) => set_limit(history.link_mut(node, peer), Some(limit), at),
        // The receiver records it.
        (_, Some(Recovery::Fec)) => history
            .link_mut(peer, node)
            .recoveries
            .push((at, Recovery::Fec)),
        (_, Some(how)) => add_recovery(history, (node, peer), how, at - number as Micros..at),
        (None, None) => {
            let link = history.link_mut(node, peer);
            match event.kind {
                EventKind::Cwnd => link.cwnd.push((at, number)),
                EventKind::Rtt => link.rtt.push((at, number)),
                EventKind::InFlight => link.in_flight.push((at, number)),
                _ => set_limit(link, None, at),
            }
        }
    }
}

pub(super) fn set_limit(link: &mut Link, limit: Option<Limit>, at: Micros) {
    if let Some((limit, since)) = std::mem::replace(&mut link.limit, limit.map(|it| (it, at))) {
        link.limited[limit as usize].add(since..at);
    }
}

/// A retransmission of what was not dropped makes up for nothing.
fn add_recovery(history: &mut History, (from, to): (u16, u16), how: Recovery, during: Interval) {
    let round_trip = 2 * history.link(from, to).path_at(during.start).delay;
    let window = during.start - round_trip - SLACK..during.end;
    let data = history.drops(from, to, window.clone()).first();
    let drop = data.or(history.drops(to, from, window).first()).copied();
    let link = history.link_mut(from, to);
    link.recoveries.push((during.end, how));
    if let Some(drop) = drop {
        link.longest_loss = link.longest_loss.max(during.end - during.start);
        let cause = drop.cause();
        link.losses.push(Loss { how, cause, during });
    }
}

/// How the link between two hosts made up for what it lost `during` a stall. The slowest way counts.
pub(super) fn recovered_by(
    history: &History,
    (one, other): (u16, u16),
    during: &Interval,
) -> Option<Recovery> {
    // The kernel's retransmissions are seen a little late.
    let window = during.start..during.end + SLACK.max((during.end - during.start) / 8);
    // If an acknowledgement was dropped, it is the other direction that recovers.
    [(one, other), (other, one)]
        .into_iter()
        .find_map(|(from, to)| {
            let recoveries = &history.link(from, to).recoveries;
            let recent = within(recoveries, window.clone(), |(at, _)| *at);
            recent.iter().map(|(_, how)| *how).min()
        })
}
