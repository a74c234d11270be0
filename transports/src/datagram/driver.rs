//! Runs a datagram protocol on packet I/O.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
use tracing::{debug, trace};

use super::{DatagramProtocol, PacketIo};
use crate::{
    Clock, Config, Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Tap, Transport,
    counters::ethernet_and_ip_bytes,
    link::{DelayLine, Fate, Uplink},
    monitor::LinkMonitor,
};

/// The most bursts that are received in one poll, and between two flushes.
const BURST_BUDGET: usize = 32;

fn wire_bytes(address: SocketAddr, datagram: &[u8]) -> u64 {
    ethernet_and_ip_bytes(address) + 8 + datagram.len() as u64
}

/// A [`Transport`] made of a protocol and the I/O that carries its packets.
pub struct Driver {
    protocol: Box<dyn DatagramProtocol>,
    io: Box<dyn PacketIo>,
    addresses: BTreeMap<PeerId, SocketAddr>,
    peers: BTreeMap<SocketAddr, PeerId>,
    max_datagram: usize,
    clock: Box<dyn Clock>,
    uplink: Option<Uplink>,
    tap: Option<Tap>,
    delayed: DelayLine<(SocketAddr, Bytes)>,
    packets: Vec<(PeerId, Bytes)>,
    burst: Vec<(SocketAddr, Bytes)>,
    /// Bursts that were received since the last flush.
    unflushed: usize,
    counters: Counters,
    effective: Effective,
}

impl Driver {
    /// Runs `protocol` on `io`, between the addresses in `config`.
    pub fn new(
        protocol: Box<dyn DatagramProtocol>,
        io: Box<dyn PacketIo>,
        clock: Box<dyn Clock>,
        config: &Config,
    ) -> Self {
        let by_address = config.peers.iter().map(|(peer, address)| (*address, *peer));
        let mut effective = protocol.effective().clone();
        effective.socket_buffer = io.socket_buffer();
        Self {
            effective,
            protocol,
            io,
            addresses: config.peers.clone(),
            peers: by_address.collect(),
            max_datagram: config.datagram_bytes(),
            clock,
            uplink: None,
            tap: None,
            delayed: DelayLine::default(),
            packets: Vec::new(),
            burst: Vec::new(),
            unflushed: 0,
            counters: Counters::default(),
        }
    }

    /// Passes the protocol's packets through the link model, and sends those that are due.
    fn transmit(&mut self, now: Instant) {
        for (to, packet) in self.packets.drain(..) {
            let address = self.addresses[&to];
            let bytes = wire_bytes(address, &packet) as usize;
            self.counters.packets_sent += 1;
            self.counters.bytes_sent += bytes as u64;
            trace!(peer = to.0, bytes, "packet sent");
            let uplink = self.uplink.as_mut();
            let fate = uplink.map(|uplink| uplink.admit(to, bytes, now));
            if let Some(tap) = &mut self.tap {
                tap(to, &packet, fate);
            }
            match fate {
                None => self.burst.push((address, packet)),
                Some(Fate::Dropped(_)) => {}
                Some(Fate::Arrives { after, copies }) => {
                    for copy in std::iter::repeat_n((address, packet), copies) {
                        if !self.delayed.push(now + after, copy, bytes) {
                            self.counters.buffer_drops += 1;
                        }
                    }
                }
            }
        }
        let due = std::iter::from_fn(|| self.delayed.pop_due(now));
        self.burst.extend(due);
        self.io.transmit(&self.burst);
        self.burst.clear();
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let now = self.clock.now();
        self.io.poll_receive(cx, &mut |address, packet| {
            let bytes = wire_bytes(address, packet);
            match self.peers.get(&address) {
                Some(peer) if packet.len() <= self.max_datagram => {
                    trace!(peer = peer.0, bytes, "packet received");
                    self.counters.packets_received += 1;
                    self.counters.bytes_received += bytes;
                    self.protocol.handle_packet(*peer, packet, now);
                }
                _ => {
                    debug!(%address, bytes, "packet rejected: from no peer, or above the MTU");
                    self.counters.rejected += 1;
                }
            }
        })
    }
}

impl Transport for Driver {
    fn peers(&self) -> Vec<PeerId> {
        self.addresses.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.protocol.send(to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.protocol.send_on(lane, to, message)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let now = self.clock.now();
        self.protocol.poll_transmit(now, &mut self.packets);
        self.transmit(now);
        self.unflushed = 0;
        let deadlines = [self.protocol.deadline(), self.delayed.deadline()];
        let deadline = deadlines.into_iter().flatten().min();
        self.clock.wake_at(cx, deadline)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        // Bounded, so that a flood without events does not keep the task from its other work.
        for _ in 0..BURST_BUDGET {
            if let Some(event) = self.protocol.poll_event() {
                return Poll::Ready(Ok(event));
            }
            // Packets before timers: an acknowledgement that has arrived prevents a retransmission.
            let is_empty = self.poll_receive(cx)?.is_pending();
            self.unflushed += 1;
            // Not flushed yet, so that the caller's reply can carry the acknowledgement. But a backlog
            // must not keep timers and acknowledgements waiting forever.
            if self.unflushed < BURST_BUDGET {
                if let Some(event) = self.protocol.poll_event() {
                    return Poll::Ready(Ok(event));
                }
            }
            self.flush(cx)?;
            if is_empty {
                let event = self.protocol.poll_event();
                return event.map_or(Poll::Pending, |event| Poll::Ready(Ok(event)));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn drain(&mut self) -> bool {
        self.protocol.drain() && self.delayed.deadline().is_none()
    }

    fn impair(&mut self, mut uplink: Uplink) -> Result<(), SetupError> {
        if let Some(earlier) = &self.uplink {
            uplink.continue_from(earlier);
        }
        self.uplink = Some(uplink);
        Ok(())
    }

    fn tap(&mut self, tap: Tap) -> bool {
        self.tap = Some(tap);
        true
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        self.protocol.monitor()
    }

    fn counters(&self) -> Counters {
        let mut counters = self.counters + self.protocol.counters() + self.io.counters();
        if let Some(uplink) = &self.uplink {
            counters.link += uplink.stats();
        }
        counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.protocol.abort(&mut self.packets);
        self.transmit(self.clock.now());
    }
}
