//! A link of limited bandwidth with a queue before it: a node's uplink, or its downlink.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use profiles::Bandwidth;

/// The bytes of an Ethernet frame whose IP packet is `mtu` long.
pub const fn frame_bytes(mtu: u16) -> usize {
    mtu as usize + 14
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub bandwidth: Bandwidth,
    pub max_queue_delay: Duration,
}

/// Sends packets one after another, and drops those that find its queue full.
#[derive(Debug, Clone)]
pub struct Bottleneck {
    limits: Limits,
    pub(super) mtu: u16,
    /// When all that is queued will have left.
    pub(super) idle_from: Option<Instant>,
    /// In the order of time. A packet that is already queued keeps its time.
    pub(super) changes: VecDeque<(Instant, Limits)>,
}

impl Bottleneck {
    pub(super) fn new(limits: Limits, mtu: u16) -> Self {
        Self {
            limits,
            mtu,
            idle_from: None,
            changes: VecDeque::new(),
        }
    }

    /// When a packet of `bytes` that comes at `now` has passed. `None` if it is dropped.
    pub fn admit(&mut self, bytes: usize, now: Instant) -> Option<Instant> {
        while let Some(&(_, limits)) = self.changes.front().filter(|(at, _)| *at <= now) {
            self.limits = limits;
            self.changes.pop_front();
        }
        let bandwidth = self.limits.bandwidth;
        let departure = self.idle_from.map_or(now, |idle| idle.max(now));
        if bandwidth == Bandwidth::UNLIMITED {
            return Some(departure);
        }
        let sent = departure + bandwidth.time_for(bytes);
        // A limit in bytes, as the kernel's is: a short packet may fit where a long one does not.
        if sent - now > self.limits.max_queue_delay + bandwidth.time_for(frame_bytes(self.mtu)) {
            return None;
        }
        self.idle_from = Some(sent);
        Some(sent)
    }
}
