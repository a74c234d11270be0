//! All that a network is to do to packets, by host number. Every backend is told the same.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use profiles::{
    NetworkProfile,
    network::{ETHERNET_MTU, Node},
};
use transports::{
    PeerId,
    link::{Capacity, Conditions, Uplink, frame_bytes},
};

/// The most packets in one flight of a handshake.
const FLIGHT_FRAMES: usize = 2;

/// What the links between some hosts do.
#[derive(Debug, Clone, Default)]
pub struct Impairment {
    /// The conditions.
    pub profile: NetworkProfile,
    /// What the profile calls each host.
    pub nodes: Vec<Node>,
    /// When links are cut.
    pub outages: Vec<Outage>,
    /// Single packets to lose: the sender, the receiver, and from how long after the start on.
    pub planted: Vec<(u16, u16, Duration)>,
    /// Decides which packets are lost.
    pub seed: u64,
}

/// A time in which no packet passes between some hosts and all others.
#[derive(Debug, Clone)]
pub struct Outage {
    /// The hosts on one side.
    pub side: Vec<u16>,
    /// Counted from the start.
    pub during: Range<Duration>,
}

impl Impairment {
    /// The conditions from one host to another.
    pub fn link(&self, from: u16, to: u16) -> Conditions {
        self.profile.link(self.node(from), self.node(to))
    }

    /// How fast `host` can send.
    pub fn capacity(&self, host: u16) -> Capacity {
        self.profile.uplink(self.node(host))
    }

    /// The longest that a packet from `host` waits for that.
    pub fn longest_wait(&self, host: u16) -> Duration {
        self.capacity(host)
            .queue
            .longest_wait(self.peers_of(host).map(|to| self.link(host, to)))
    }

    /// The longest that a packet and its answer take, if neither waits in a queue.
    pub fn longest_round_trip(&self, from: u16, to: u16) -> Duration {
        let both = [self.link(from, to), self.link(to, from)];
        both.iter().map(|link| link.delay.0 + link.jitter.0).sum()
    }

    /// The longest round trip of a handshake between `host` and one of `peers`, while both ends
    /// shake hands with all other hosts too.
    pub fn handshake_round_trip(&self, host: u16, peers: Range<u16>) -> Duration {
        let bytes = FLIGHT_FRAMES * frame_bytes(ETHERNET_MTU) * self.nodes.len();
        let sending = |end| self.capacity(end).bandwidth.time_for(bytes);
        peers
            .filter(|peer| *peer != host)
            .map(|peer| self.longest_round_trip(host, peer) + sending(host) + sending(peer))
            .max()
            .unwrap_or_default()
    }

    /// When the link between two hosts is cut.
    pub fn outages_between(&self, from: u16, to: u16) -> impl Iterator<Item = Range<Duration>> {
        let separates = move |one: &&Outage| one.side.contains(&from) != one.side.contains(&to);
        self.outages
            .iter()
            .filter(separates)
            .map(|one| one.during.clone())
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

    /// Adds the outages and the planted losses to the `uplink` of `host`, once the time of the start is known.
    pub fn schedule(&self, host: u16, uplink: &mut Uplink, start: Instant) {
        for (_, to, at) in self.planted.iter().filter(|(from, ..)| *from == host) {
            uplink.lose_one(PeerId(*to), start + *at);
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
