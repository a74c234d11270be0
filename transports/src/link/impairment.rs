//! What a network does to packets, by host number. Every backend is given the same description.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use profiles::{
    Bandwidth, NetworkProfile,
    network::{ETHERNET_MTU, Node},
};
use serde::{Deserialize, Serialize};

use super::{Bottleneck, Capacity, Conditions, Uplink, bottleneck::Limits, frame_bytes};
use crate::PeerId;

/// The maximum number of packets in one flight of a handshake.
const FLIGHT_FRAMES: usize = 2;

/// The conditions and faults on the links among a run's hosts.
#[derive(Debug, Clone, Default)]
pub struct Impairment {
    /// The conditions of each link and the capacity of each uplink.
    pub profile: NetworkProfile,
    /// The name of each host in the profile.
    pub nodes: Vec<Node>,
    /// When links are cut.
    pub outages: Vec<Outage>,
    /// Each drops the next packet from a sender to a receiver, at a time after the start.
    pub scheduled_drops: Vec<(u16, u16, Duration)>,
    /// The time after the start from which the profile's changes count.
    pub warmup: Duration,
    /// Seeds the link model's random draws.
    pub seed: u64,
}

/// A time in which no packet passes between some hosts and others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outage {
    /// The hosts on one side.
    pub side: Vec<u16>,
    /// Those on the other. Empty for all other hosts.
    pub other_side: Vec<u16>,
    /// Counted from the start.
    pub during: Range<Duration>,
}

impl Outage {
    /// Whether it lies between two hosts.
    pub fn separates(&self, one: u16, other: u16) -> bool {
        let is_beyond = |host| {
            !self.side.contains(&host)
                && (self.other_side.is_empty() || self.other_side.contains(&host))
        };
        let is_across = |near, far| self.side.contains(&near) && is_beyond(far);
        is_across(one, other) || is_across(other, one)
    }
}

impl Impairment {
    /// A network without faults among the hosts `r0`, `r1` and so on.
    pub fn new(profile: NetworkProfile, hosts: u16, seed: u64) -> Self {
        Self {
            profile,
            nodes: (0..hosts).map(Node::Replica).collect(),
            seed,
            ..Self::default()
        }
    }

    /// The conditions from one host to another.
    pub fn link(&self, from: u16, to: u16) -> Conditions {
        self.profile.link(self.node(from), self.node(to))
    }

    /// How fast `host` can send and receive.
    pub fn capacity(&self, host: u16) -> Capacity {
        self.profile.uplink(self.node(host))
    }

    /// The maximum time that a packet from `host` waits in its uplink's queue.
    pub fn max_queue_delay(&self, host: u16) -> Duration {
        let links = self.peers_of(host).map(|to| self.link(host, to));
        self.capacity(host).queue.longest_wait(links)
    }

    /// The maximum RTT between two hosts, without queueing delay.
    pub fn max_rtt(&self, from: u16, to: u16) -> Duration {
        let both = [self.link(from, to), self.link(to, from)];
        both.iter().map(|link| link.delay.0 + link.jitter.0).sum()
    }

    /// The maximum RTT of a handshake between `host` and one of `peers`, while both ends are in a
    /// handshake with every other host too.
    pub fn handshake_rtt(&self, host: u16, peers: Range<u16>) -> Duration {
        let bytes = FLIGHT_FRAMES * frame_bytes(ETHERNET_MTU) * self.nodes.len();
        let sending = |end| {
            let capacity = self.capacity(end);
            capacity.bandwidth.time_for(bytes) + capacity.downlink.time_for(bytes)
        };
        peers
            .filter(|peer| *peer != host)
            .map(|peer| self.max_rtt(host, peer) + sending(host) + sending(peer))
            .max()
            .unwrap_or_default()
    }

    /// The maximum of those on the links from any of the first `senders` to the first `hosts`.
    pub fn max_handshake_rtt(&self, senders: u16, hosts: u16) -> Duration {
        let rtts = (0..senders).map(|host| self.handshake_rtt(host, host..hosts));
        rtts.max().unwrap_or_default()
    }

    /// When the link between two hosts is cut.
    pub fn outages_between(&self, from: u16, to: u16) -> impl Iterator<Item = Range<Duration>> {
        let outages = self.outages.iter().filter(move |it| it.separates(from, to));
        outages.map(|one| one.during.clone())
    }

    /// The link model for what `host` sends, without its outages.
    pub fn uplink(&self, host: u16) -> Uplink {
        self.uplink_with(host, |to| self.link(host, to))
    }

    /// The link model for what `host` sends until the links are up.
    pub fn linking_uplink(&self, host: u16) -> Uplink {
        self.uplink_with(host, |to| self.link(host, to).while_linking())
    }

    fn uplink_with(&self, host: u16, conditions: impl Fn(u16) -> Conditions) -> Uplink {
        let links = self.peers_of(host).map(|to| (PeerId(to), conditions(to)));
        Uplink::new(self.seed, PeerId(host), self.capacity(host), links).with_mtu(self.profile.mtu)
    }

    /// The network after each change of the profile, with the time of that after the start.
    pub fn stages(&self) -> Vec<(Duration, Self)> {
        let stage = |profile| Self {
            profile,
            nodes: self.nodes.clone(),
            ..Self::default()
        };
        let stages = self.profile.stages().into_iter();
        stages
            .map(|(at, profile)| (self.warmup + at.0, stage(profile)))
            .collect()
    }

    fn limits(&self, host: u16, bandwidth: fn(Capacity) -> Bandwidth) -> Limits {
        Limits {
            bandwidth: bandwidth(self.capacity(host)),
            max_queue_delay: self.max_queue_delay(host),
        }
    }

    /// The downlink of `host`, if that is ever limited.
    pub fn downlink(&self, host: u16) -> Option<Bottleneck> {
        let is_limited =
            |it: &NetworkProfile| it.uplink(self.node(host)).downlink != Bandwidth::UNLIMITED;
        let limits = || self.limits(host, |it| it.downlink);
        let stages = self.profile.stages();
        (is_limited(&self.profile) || stages.iter().any(|(_, stage)| is_limited(stage)))
            .then(|| Bottleneck::new(limits(), self.profile.mtu))
    }

    /// Adds the changes to the `downlink` of `host`, once `start` is known.
    pub fn schedule_downlink(&self, host: u16, downlink: &mut Bottleneck, start: Instant) {
        for (at, stage) in self.stages() {
            let limits = stage.limits(host, |it| it.downlink);
            downlink.changes.push_back((start + at, limits));
        }
    }

    /// Adds the changes, the outages and the scheduled drops to the `uplink` of `host`, likewise.
    pub fn schedule(&self, host: u16, uplink: &mut Uplink, start: Instant) {
        for (at, stage) in self.stages() {
            let limits = stage.limits(host, |it| it.bandwidth);
            uplink.bottleneck.changes.push_back((start + at, limits));
            for to in self.peers_of(host) {
                uplink.change(PeerId(to), start + at, stage.link(host, to));
            }
        }
        for (_, to, at) in self.scheduled_drops.iter().filter(|it| it.0 == host) {
            uplink.drop_next(PeerId(*to), start + *at);
        }
        for to in self.peers_of(host) {
            for outage in self.outages_between(host, to) {
                uplink.cut(PeerId(to), start + outage.start..start + outage.end);
            }
        }
    }

    fn peers_of(&self, host: u16) -> impl Iterator<Item = u16> {
        (0..self.nodes.len() as u16).filter(move |peer| *peer != host)
    }

    fn node(&self, host: u16) -> Node {
        self.nodes[usize::from(host)]
    }
}
