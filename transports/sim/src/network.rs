//! The simulated network: each host's uplink and downlink, and the packets in flight to it.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use transports::{
    Counters, PeerId,
    link::{Bottleneck, DelayLine, Fate, Impairment, Uplink},
};

/// What any hop takes beside its link's delay, as on a fast LAN.
const HOP: Duration = Duration::from_micros(25);

/// One of the networks that join the hosts. A host has at most one transport on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subnet {
    /// Counted from 0.
    pub index: u8,
    /// Whether its packets cross the link model. Otherwise none is lost, queued or delayed.
    pub is_impaired: bool,
}

#[derive(Clone)]
pub(crate) enum SimPacket {
    Datagram(Bytes),
    Batch(Arc<Batch>),
}

/// The messages that an ideal transport has flushed to one peer.
pub(crate) struct Batch {
    pub messages: Vec<Bytes>,
    pub bytes: usize,
    /// The sender's count of unread bytes, which the receiver lowers.
    pub backlog: Arc<AtomicUsize>,
}

/// A packet at a limited downlink.
#[derive(Debug, Clone, Copy)]
pub struct AtDownlink {
    /// Its sender.
    pub from: PeerId,
    /// Its receiver.
    pub to: PeerId,
    /// When it entered its link.
    pub sent: Instant,
    /// When it reached the downlink.
    pub reached: Instant,
    /// When it has passed that. `None` if it is dropped.
    pub passed: Option<Instant>,
}

/// Is told of each such packet.
pub type DownlinkObserver = Box<dyn FnMut(AtDownlink) + Send>;

struct InFlight {
    from: PeerId,
    subnet: Subnet,
    packet: SimPacket,
    bytes: usize,
    sent: Instant,
}

struct Port {
    uplink: Uplink,
    /// With the packets that have yet to reach it.
    downlink: Option<(Bottleneck, DelayLine<InFlight>)>,
    /// By subnet, with the sender of each packet. Empty once the host has stopped.
    inboxes: Vec<DelayLine<(PeerId, SimPacket)>>,
    /// What it sends while it is stopped, as its transports are dropped, goes nowhere.
    is_stopped: bool,
    overflows: u64,
    downlink_drops: u64,
}

impl Port {
    fn deliver(&mut self, packet: InFlight, at: Instant) {
        let buffered = match packet.packet {
            SimPacket::Datagram(_) => packet.bytes,
            // Its sender's queue bounds it, and it must not be lost.
            SimPacket::Batch(_) => 0,
        };
        if let Some(inbox) = self.inboxes.get_mut(usize::from(packet.subnet.index)) {
            self.overflows += u64::from(!inbox.push(at, (packet.from, packet.packet), buffered));
        }
    }

    /// Passes the packets that have reached the downlink by `now` through it, in that order.
    fn run_downlink(
        &mut self,
        host: PeerId,
        now: Instant,
        observer: &mut Option<DownlinkObserver>,
    ) {
        while let Some((downlink, arriving)) = &mut self.downlink {
            let Some((arrival, packet)) = arriving.deadline().zip(arriving.pop_due(now)) else {
                return;
            };
            let passed = downlink.admit(packet.bytes, arrival);
            if let Some(observer) = observer {
                observer(AtDownlink {
                    from: packet.from,
                    to: host,
                    sent: packet.sent,
                    reached: arrival,
                    passed,
                });
            }
            match passed {
                Some(passed) => self.deliver(packet, passed),
                None => self.downlink_drops += 1,
            }
        }
    }
}

struct State {
    ports: Vec<Port>,
    /// The receiver and the arrival time of each packet that the current poll has sent.
    arrivals: Vec<(PeerId, Instant)>,
    /// The start of the run, and a hash of every event since.
    history: Option<(Instant, Sha256)>,
    downlink_observer: Option<DownlinkObserver>,
}

impl State {
    fn port(&mut self, host: PeerId) -> &mut Port {
        &mut self.ports[usize::from(host.0)]
    }

    fn add_to_fingerprint(&mut self, at: Instant, event: [u64; 4]) {
        if let Some((start, hash)) = &mut self.history {
            hash.update(((at - *start).as_nanos() as u64).to_be_bytes());
            hash.update(event.map(u64::to_be_bytes).as_flattened());
        }
    }
}

/// Clones are the same network.
#[derive(Clone)]
pub(crate) struct SimNetwork(Arc<Mutex<State>>);

impl SimNetwork {
    /// With the delay and the bandwidth of `impairment`, and no loss yet.
    pub fn new(impairment: &Impairment) -> Self {
        let port = |host| Port {
            uplink: impairment.linking_uplink(host),
            downlink: impairment
                .downlink(host)
                .map(|it| (it, DelayLine::default())),
            inboxes: Vec::new(),
            is_stopped: false,
            overflows: 0,
            downlink_drops: 0,
        };
        Self(Arc::new(Mutex::new(State {
            ports: (0..impairment.nodes.len() as u16).map(port).collect(),
            arrivals: Vec::new(),
            history: None,
            downlink_observer: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives `host` an inbox on `subnet`. True if it is the host's first.
    pub fn attach(&self, host: PeerId, subnet: Subnet) -> bool {
        let mut state = self.state();
        let inboxes = &mut state.port(host).inboxes;
        let is_first = inboxes.is_empty();
        let count = inboxes.len().max(usize::from(subnet.index) + 1);
        inboxes.resize_with(count, DelayLine::default);
        is_first
    }

    /// Discards what is in flight to `host`, and all that is sent to it later.
    pub fn detach(&self, host: PeerId) {
        let mut state = self.state();
        let port = state.port(host);
        port.inboxes.clear();
        port.is_stopped = true;
        if let Some((_, arriving)) = &mut port.downlink {
            *arriving = DelayLine::default();
        }
    }

    /// Lets a host that has new inboxes send and receive again.
    pub fn resume(&self, host: PeerId) {
        self.state().port(host).is_stopped = false;
    }

    pub fn observe_downlinks(&self, observer: DownlinkObserver) {
        self.state().downlink_observer = Some(observer);
    }

    /// Begins loss, outages and the fingerprint.
    pub fn start(&self, impairment: &Impairment, start: Instant) {
        let mut state = self.state();
        for (port, host) in state.ports.iter_mut().zip(0..) {
            let mut uplink = impairment.uplink(host);
            uplink.continue_from(&port.uplink);
            impairment.schedule(host, &mut uplink, start);
            port.uplink = uplink;
            if let Some((downlink, _)) = &mut port.downlink {
                impairment.schedule_downlink(host, downlink, start);
            }
        }
        state.history = Some((start, Sha256::new()));
    }

    /// Sends a packet that is `bytes` long on the wire. Its fate is `None` on a perfect subnet.
    pub fn send(
        &self,
        subnet: Subnet,
        [from, to]: [PeerId; 2],
        packet: SimPacket,
        bytes: usize,
        now: Instant,
    ) -> Option<Fate> {
        let state = &mut *self.state();
        if state.port(from).is_stopped {
            return None;
        }
        let uplink = &mut state.port(from).uplink;
        let fate = subnet.is_impaired.then(|| uplink.admit(to, bytes, now));
        let (arrival, copies) = match fate {
            None => (now + HOP, 1),
            Some(Fate::Arrives { after, copies }) => (now + HOP + after, copies),
            Some(Fate::Dropped(_)) => (now, 0),
        };
        let event = [from.0.into(), to.0.into(), bytes as u64, copies as u64];
        state.add_to_fingerprint(arrival, event);

        let port = &mut state.ports[usize::from(to.0)];
        for packet in std::iter::repeat_n(packet, if port.is_stopped { 0 } else { copies }) {
            let packet = InFlight {
                from,
                subnet,
                packet,
                bytes,
                sent: now,
            };
            match &mut port.downlink {
                Some((_, arriving)) if subnet.is_impaired => {
                    port.overflows += u64::from(!arriving.push(arrival, packet, bytes));
                }
                _ => port.deliver(packet, arrival),
            }
            state.arrivals.push((to, arrival));
        }
        fate
    }

    /// The next packet that has arrived by `now`, with its sender.
    pub fn receive(
        &self,
        subnet: Subnet,
        host: PeerId,
        now: Instant,
    ) -> Option<(PeerId, SimPacket)> {
        let state = &mut *self.state();
        let port = &mut state.ports[usize::from(host.0)];
        port.run_downlink(host, now, &mut state.downlink_observer);
        port.inboxes
            .get_mut(usize::from(subnet.index))?
            .pop_due(now)
    }

    /// Appends whom to wake after a poll of `host`: its receivers, and itself for its next packet.
    pub fn take_arrivals(&self, host: PeerId, arrivals: &mut Vec<(PeerId, Instant)>) {
        let mut state = self.state();
        arrivals.append(&mut state.arrivals);
        let port = state.port(host);
        let at_downlink = port.downlink.as_ref().and_then(|(_, it)| it.deadline());
        let in_inboxes = port.inboxes.iter().filter_map(DelayLine::deadline);
        arrivals.extend(in_inboxes.chain(at_downlink).map(|at| (host, at)));
    }

    /// What the uplink of `host` has done, and how many datagrams its inboxes had no room for.
    pub fn counters(&self, host: PeerId) -> Counters {
        let mut state = self.state();
        let port = state.port(host);
        let mut link = port.uplink.stats();
        link.overflowed_downlink = port.downlink_drops;
        Counters {
            link,
            buffer_drops: port.overflows,
            ..Counters::default()
        }
    }

    pub fn add_to_fingerprint(&self, at: Instant, event: [u64; 4]) {
        self.state().add_to_fingerprint(at, event);
    }

    pub fn fingerprint(&self) -> String {
        let history = self.state().history.clone();
        let hash = history.map(|(_, hash)| hash).unwrap_or_default();
        format!("{:x}", hash.finalize())
    }
}
