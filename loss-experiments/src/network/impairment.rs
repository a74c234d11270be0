//! All that a network is to do to packets, by host number. Every backend is told the same.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use profiles::{NetworkProfile, network::Node};
use transports::{
    PeerId,
    link::{Capacity, Conditions, Uplink},
};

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
        let links = self
            .peers_of(host)
            .map(|to| (PeerId(to), self.link(host, to)));
        Uplink::new(self.seed, PeerId(host), self.capacity(host), links)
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
