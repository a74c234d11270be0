//! The link model: what the network does to a packet.
//!
//! A packet first waits for its node's uplink, and then crosses the link to its peer. That is a
//! pure function of the packets and their times, so the same seed loses the same packets of the
//! same sequence wherever it runs: in a switch or inside an endpoint.

mod delay_line;
mod path;
mod tally;

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

pub use delay_line::DelayLine;
use path::Path;
pub use profiles::network::{Capacity, Conditions};
use profiles::{Bandwidth, network::ETHERNET_MTU};
pub use tally::Tally;

use crate::PeerId;

/// The bytes of an Ethernet frame whose IP packet is `mtu` long.
pub const fn frame_bytes(mtu: u16) -> usize {
    mtu as usize + 14
}

/// What becomes of a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It gets there.
    Arrives {
        /// How long after it was sent.
        after: Duration,
        /// How many times.
        copies: usize,
    },
    /// It does not.
    Dropped(Cause),
}

/// Why a packet was dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// By the link's chance of loss.
    Loss,
    /// The link was cut.
    Outage,
    /// The uplink's queue was full.
    Queue,
}

/// One node's way into the network: one queue, then a link to each peer.
#[derive(Debug, Clone)]
pub struct Uplink {
    bandwidth: Bandwidth,
    longest_wait: Duration,
    /// How long a full-sized frame takes to leave.
    frame_time: Duration,
    /// When all that is queued will have left.
    idle_from: Option<Instant>,
    paths: BTreeMap<PeerId, Path>,
    tally: Tally,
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
        Self {
            bandwidth: capacity.bandwidth,
            longest_wait: capacity
                .queue
                .longest_wait(paths.values().map(|path| path.conditions)),
            frame_time: capacity.bandwidth.time_for(frame_bytes(ETHERNET_MTU)),
            idle_from: None,
            paths,
            tally: Tally::default(),
        }
    }

    /// The same on a network whose MTU is not Ethernet's.
    pub fn with_mtu(mut self, mtu: u16) -> Self {
        self.frame_time = self.bandwidth.time_for(frame_bytes(mtu));
        self
    }

    /// Takes over from `earlier`, whose packets may still be queued or under way.
    pub fn continue_from(&mut self, earlier: &Self) {
        self.idle_from = earlier.idle_from;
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

    /// Loses the first packet that is sent to `to` from `at` on.
    pub fn lose_one(&mut self, to: PeerId, at: Instant) {
        if let Some(path) = self.paths.get_mut(&to) {
            path.planted.push(at);
        }
    }

    /// Decides the fate of the next packet for `to`, which is `bytes` long from the Ethernet
    /// header on. To a peer without a link, all is an outage.
    pub fn admit(&mut self, to: PeerId, bytes: usize, now: Instant) -> Fate {
        self.tally.packets += 1;
        self.tally.bytes += bytes as u64;
        let Some(path) = self.paths.get_mut(&to) else {
            self.tally.cut += 1;
            return Fate::Dropped(Cause::Outage);
        };
        // Drawn for every packet, so that queues and outages do not move the later losses.
        let crossing = path.draw();
        let departure = self.idle_from.map_or(now, |idle| idle.max(now));
        let sent = departure + self.bandwidth.time_for(bytes);
        // A limit in bytes, as the kernel's is: a short packet may fit where a long one does not.
        if sent - now > self.longest_wait + self.frame_time {
            self.tally.overflowed += 1;
            return Fate::Dropped(Cause::Queue);
        }
        self.idle_from = self.bandwidth.bits_per_second().map(|_| sent);
        if path.outages.iter().any(|outage| outage.contains(&sent)) {
            self.tally.cut += 1;
            return Fate::Dropped(Cause::Outage);
        }
        if let Some(index) = path.planted.iter().position(|at| *at <= now) {
            path.planted.swap_remove(index);
            self.tally.cut += 1;
            return Fate::Dropped(Cause::Loss);
        }
        self.tally.expose(&path.conditions, 1);
        let Some(crossing) = crossing else {
            self.tally.lost += 1;
            return Fate::Dropped(Cause::Loss);
        };
        Fate::Arrives {
            after: path.arrival(crossing, sent) - now,
            copies: crossing.copies,
        }
    }

    /// What it has done so far.
    pub fn tally(&self) -> Tally {
        self.tally
    }
}
