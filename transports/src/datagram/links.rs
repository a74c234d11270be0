//! A datagram protocol that consists of one independent state machine for each peer.

use std::{collections::BTreeSet, time::Instant};

use bytes::Bytes;

use super::DatagramProtocol;
use crate::{
    Config, Counters, Effective, Event, Lane, PeerId, SendError, SetupError,
    monitor::LinkMonitor,
    output::{Handled, Output},
    queue::SendQueue,
};

/// What a [`DatagramProtocol`] does, for one peer.
pub(crate) trait PeerLink: Send {
    /// A message has been offered to the queue.
    fn on_send(&mut self) {}

    fn handle(&mut self, packet: &[u8], now: Instant, out: &mut Output) -> Handled;

    fn transmit(
        &mut self,
        queue: &mut SendQueue,
        now: Instant,
        out: &mut Output,
        emit: impl FnMut(Bytes),
    );

    /// `None` means that there is nothing to transmit until a packet or a message comes.
    fn deadline(&self, queue: &SendQueue) -> Option<Instant>;

    /// Whether all that it has taken from the queue is acknowledged.
    fn drain(&mut self) -> bool;

    fn abort(&mut self, out: &mut Output, emit: impl FnMut(Bytes));
}

/// A link and a send queue for each peer.
pub struct Links<L> {
    /// In the order of their peers.
    links: Vec<(SendQueue, L)>,
    /// The indices of those that have had a packet or a message since they last transmitted.
    active: BTreeSet<usize>,
    /// The deadline that each had then. In a large group, a poll must not visit the idle ones.
    deadlines: Vec<Option<Instant>>,
    timers: BTreeSet<(Instant, usize)>,
    out: Output,
    effective: Effective,
}

impl<L> Links<L> {
    /// Makes a link with each peer in `config`, and a queue of the size in `effective`.
    pub(crate) fn start(
        config: &Config,
        effective: Effective,
        mut link: impl FnMut(PeerId) -> Result<L, SetupError>,
    ) -> Result<Self, SetupError> {
        let mut links = Vec::new();
        for &peer in config.peers.keys() {
            links.push((SendQueue::new(peer, config, &effective), link(peer)?));
        }
        Ok(Self {
            active: (0..links.len()).collect(),
            deadlines: vec![None; links.len()],
            timers: BTreeSet::new(),
            links,
            out: Output::default(),
            effective,
        })
    }

    /// The links, in the order of their peers, for a layer that wraps each.
    pub(crate) fn into_parts(self) -> (impl Iterator<Item = L>, Effective) {
        (self.links.into_iter().map(|link| link.1), self.effective)
    }

    fn activate(&mut self, peer: PeerId) -> Option<usize> {
        let found = self.links.binary_search_by_key(&peer, |link| link.0.peer);
        self.active.insert(found.ok()?);
        found.ok()
    }
}

impl<L: PeerLink> DatagramProtocol for Links<L> {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let index = self.activate(to).ok_or(SendError::UnknownPeer(to))?;
        let (queue, link) = &mut self.links[index];
        link.on_send();
        queue.push(lane, message, &mut self.out)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        let _span = from.span();
        let handled = match self.activate(from) {
            Some(index) => self.links[index].1.handle(packet, now, &mut self.out),
            None => Err("unknown peer"),
        };
        self.out.reject_if_err(handled);
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        let due = self.timers.iter().take_while(|(at, _)| *at <= now);
        self.active.extend(due.map(|(_, index)| index));
        while let Some(index) = self.active.pop_first() {
            let (queue, link) = &mut self.links[index];
            let peer = queue.peer;
            let _span = peer.span();
            let emit = |packet| packets.push((peer, packet));
            link.transmit(queue, now, &mut self.out, emit);
            queue.notify_writable(&mut self.out);
            let deadline = link.deadline(queue);
            let earlier = std::mem::replace(&mut self.deadlines[index], deadline);
            if deadline != earlier {
                if let Some(at) = earlier {
                    self.timers.remove(&(at, index));
                }
                self.timers.extend(deadline.map(|at| (at, index)));
            }
        }
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.out.events.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        let active = self.active.iter().map(|&index| &self.links[index]);
        let deadlines = active.filter_map(|(queue, link)| link.deadline(queue));
        let mut idle = self
            .timers
            .iter()
            .filter(|(_, index)| !self.active.contains(index));
        deadlines.chain(idle.next().map(|(at, _)| *at)).min()
    }

    fn drain(&mut self) -> bool {
        self.active.extend(0..self.links.len());
        let mut is_drained = true;
        for (queue, link) in &mut self.links {
            is_drained &= queue.is_empty() && link.drain();
        }
        is_drained
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        self.active.extend(0..self.links.len());
        for (queue, link) in &mut self.links {
            let _span = queue.peer.span();
            link.abort(&mut self.out, |packet| packets.push((queue.peer, packet)));
        }
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        Some(&mut self.out.monitor)
    }

    fn counters(&self) -> Counters {
        self.out.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
