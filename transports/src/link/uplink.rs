//! One node's uplink and its links, which decide the fate of each packet.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use profiles::network::{Capacity, Conditions, ETHERNET_MTU};
use tracing::debug;

use super::{
    bottleneck::{Bottleneck, Limits},
    path::Path,
    stats::LinkStats,
};
use crate::PeerId;

/// What becomes of a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is delivered.
    Arrives {
        /// How long after it was sent.
        after: Duration,
        /// How many times.
        copies: usize,
    },
    /// It is dropped.
    Dropped(DropReason),
}

/// Why a packet was dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DropReason {
    /// Random loss, or a scheduled drop.
    Loss,
    /// The link was cut.
    Outage,
    /// The uplink's queue was full.
    Queue,
}

/// One node's access to the network: one queue, then a link to each peer.
#[derive(Debug, Clone)]
pub struct Uplink {
    from: PeerId,
    pub(super) bottleneck: Bottleneck,
    paths: BTreeMap<PeerId, Path>,
    stats: LinkStats,
}

impl Uplink {
    /// The `links` that start at `from`. All nodes of a network share one `seed`.
    pub fn new(
        seed: u64,
        from: PeerId,
        capacity: Capacity,
        links: impl IntoIterator<Item = (PeerId, Conditions)>,
    ) -> Self {
        let path = |(to, conditions)| (to, Path::new(conditions, seed, from, to));
        let paths: BTreeMap<_, _> = links.into_iter().map(path).collect();
        let conditions = paths.values().map(|path| path.conditions);
        let limits = Limits {
            bandwidth: capacity.bandwidth,
            max_queue_delay: capacity.queue.longest_wait(conditions),
        };
        Self {
            from,
            bottleneck: Bottleneck::new(limits, ETHERNET_MTU),
            paths,
            stats: LinkStats::default(),
        }
    }

    /// Adapts it to a network whose MTU is not Ethernet's.
    pub fn with_mtu(mut self, mtu: u16) -> Self {
        self.bottleneck.mtu = mtu;
        self
    }

    /// Takes over from `earlier`, whose packets may still be queued or in flight.
    pub fn continue_from(&mut self, earlier: &Self) {
        self.bottleneck.idle_from = earlier.bottleneck.idle_from;
        for (to, path) in &mut self.paths {
            path.last_arrival = earlier.paths.get(to).and_then(|path| path.last_arrival);
        }
    }

    /// Drops all that is sent to `to` during `outage`.
    pub fn cut(&mut self, to: PeerId, outage: Range<Instant>) {
        if let Some(path) = self.paths.get_mut(&to) {
            path.outages.push(outage);
        }
    }

    /// Gives the link to `to` other conditions from `at` on, which is after any earlier change.
    pub fn change(&mut self, to: PeerId, at: Instant, conditions: Conditions) {
        if let Some(path) = self.paths.get_mut(&to) {
            let last = path
                .changes
                .back()
                .map_or(path.conditions, |(_, last)| *last);
            if conditions != last {
                path.changes.push_back((at, conditions));
            }
        }
    }

    /// Drops the first packet that is sent to `to` from `at` on.
    pub fn drop_next(&mut self, to: PeerId, at: Instant) {
        if let Some(path) = self.paths.get_mut(&to) {
            path.scheduled_drops.push(at);
        }
    }

    /// Decides the fate of the next packet for `to`, which is `bytes` long from the Ethernet
    /// header on. A packet to a peer without a link meets an outage.
    pub fn admit(&mut self, to: PeerId, bytes: usize, now: Instant) -> Fate {
        let fate = self.decide(to, bytes, now);
        if let Fate::Dropped(reason) = fate {
            debug!(
                from = self.from.0,
                to = to.0,
                bytes,
                ?reason,
                "packet dropped"
            );
        }
        fate
    }

    fn decide(&mut self, to: PeerId, bytes: usize, now: Instant) -> Fate {
        self.stats.packets += 1;
        self.stats.bytes += bytes as u64;
        let Some(path) = self.paths.get_mut(&to) else {
            self.stats.cut += 1;
            return Fate::Dropped(DropReason::Outage);
        };
        // Drawn for every packet, so that queues and outages do not shift the later losses.
        let transit = path.draw(now);
        let Some(sent) = self.bottleneck.admit(bytes, now) else {
            self.stats.overflowed += 1;
            return Fate::Dropped(DropReason::Queue);
        };
        if path.outages.iter().any(|outage| outage.contains(&sent)) {
            self.stats.cut += 1;
            return Fate::Dropped(DropReason::Outage);
        }
        if let Some(index) = path.scheduled_drops.iter().position(|at| *at <= now) {
            path.scheduled_drops.swap_remove(index);
            self.stats.cut += 1;
            return Fate::Dropped(DropReason::Loss);
        }
        self.stats.expose(&path.conditions, 1);
        let Some(transit) = transit else {
            self.stats.lost += 1;
            return Fate::Dropped(DropReason::Loss);
        };
        Fate::Arrives {
            after: path.arrival(transit, sent) - now,
            copies: transit.copies,
        }
    }

    /// The totals so far.
    pub fn stats(&self) -> LinkStats {
        self.stats
    }
}
