//! The simulated network: the links, and what is on its way to each node.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use transports::{
    PeerId,
    link::{DelayLine, Fate, Tally, Uplink},
};

use super::pipe::Batch;
use crate::{Impair, RunConfig, node::Side};

/// What any hop takes beside its link's delay, as on a fast LAN.
const HOP: Duration = Duration::from_micros(25);

#[derive(Clone)]
pub(super) enum Parcel {
    Datagram(Bytes),
    Batch(Arc<Batch>),
}

struct Host {
    /// For each side, with the senders.
    inboxes: [DelayLine<(u16, Parcel)>; 2],
    overflows: u64,
    uplink: Uplink,
    is_gone: bool,
}

struct State {
    hosts: Vec<Host>,
    impairs_clients: bool,
    /// For whom something has been sent in this turn, and when it will arrive.
    arrivals: Vec<(usize, Instant)>,
    /// The start of the run, and a hash of all that has happened since.
    history: Option<(Instant, Sha256)>,
}

/// Clones are the same network.
#[derive(Clone)]
pub(super) struct Post(Arc<Mutex<State>>);

impl Post {
    /// With the delay and the bandwidth of `config`, and no loss yet.
    pub fn new(config: &RunConfig) -> Self {
        let impairment = config.impairment();
        let host = |number| Host {
            inboxes: Default::default(),
            overflows: 0,
            uplink: impairment.linking_uplink(number),
            is_gone: false,
        };
        Self(Arc::new(Mutex::new(State {
            hosts: (0..impairment.nodes.len() as u16).map(host).collect(),
            impairs_clients: config.impair == Impair::All,
            arrivals: Vec::new(),
            history: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Begins loss, the faults and the fingerprint.
    pub fn start(&self, config: &RunConfig, start: Instant) {
        let mut state = self.state();
        let impairment = config.impairment();
        for (host, number) in state.hosts.iter_mut().zip(0..) {
            let linking = std::mem::replace(&mut host.uplink, impairment.uplink(number));
            host.uplink.continue_from(&linking);
            impairment.schedule(number, &mut host.uplink, start);
        }
        state.history = Some((start, Sha256::new()));
    }

    /// Sends `parcel`, which is `bytes` long on the wire, and gives its fate if its link is impaired.
    pub fn send(
        &self,
        side: Side,
        [from, to]: [u16; 2],
        parcel: Parcel,
        bytes: usize,
        now: Instant,
    ) -> Option<Fate> {
        let state = &mut *self.state();
        let is_impaired = side == Side::Consensus || state.impairs_clients;
        let uplink = &mut state.hosts[usize::from(from)].uplink;
        let fate = is_impaired.then(|| uplink.admit(PeerId(to), bytes, now));
        let (after, copies) = match fate {
            None => (HOP, 1),
            Some(Fate::Arrives { after, copies }) => (HOP + after, copies),
            Some(Fate::Dropped(_)) => (Duration::ZERO, 0),
        };
        state.note(
            now + after,
            [from.into(), to.into(), bytes as u64, copies as u64],
        );
        let host = &mut state.hosts[usize::from(to)];
        for parcel in std::iter::repeat_n(parcel, if host.is_gone { 0 } else { copies }) {
            // A batch is bounded by its sender's queue, and is never lost.
            let room = if matches!(parcel, Parcel::Batch(_)) {
                0
            } else {
                bytes
            };
            host.overflows +=
                u64::from(!host.inboxes[side as usize].push(now + after, (from, parcel), room));
            state.arrivals.push((to.into(), now + after));
        }
        fate
    }

    /// The next that has arrived by `now`, with its sender.
    pub fn receive(&self, side: Side, host: u16, now: Instant) -> Option<(u16, Parcel)> {
        self.state().hosts[usize::from(host)].inboxes[side as usize].pop_due(now)
    }

    /// After a turn of `host`: when what it has sent arrives, and when its own next parcel does.
    pub fn take_arrivals(&self, host: usize, arrivals: &mut Vec<(usize, Instant)>) {
        let mut state = self.state();
        arrivals.append(&mut state.arrivals);
        arrivals.extend(
            state.hosts[host]
                .inboxes
                .iter()
                .filter_map(DelayLine::deadline)
                .map(|at| (host, at)),
        );
    }

    /// What the uplink of `host` has done, and how many datagrams its inboxes had no room for.
    pub fn counters(&self, host: u16) -> (Tally, u64) {
        let host = &self.state().hosts[usize::from(host)];
        (host.uplink.tally(), host.overflows)
    }

    /// Nothing more is kept for `host`.
    pub fn forget(&self, host: u16) {
        let host = &mut self.state().hosts[usize::from(host)];
        (host.inboxes, host.is_gone) = (Default::default(), true);
    }

    pub fn note_commit(&self, host: u16, (height, chain): (u64, u64), at: Instant) {
        self.state()
            .note(at, [host.into(), u64::MAX, height, chain]);
    }

    pub fn fingerprint(&self) -> String {
        format!(
            "{:x}",
            self.state()
                .history
                .clone()
                .map(|(_, hash)| hash)
                .unwrap_or_default()
                .finalize()
        )
    }
}

impl State {
    fn note(&mut self, at: Instant, event: [u64; 4]) {
        if let Some((start, hash)) = &mut self.history {
            hash.update(((at - *start).as_nanos() as u64).to_be_bytes());
            hash.update(event.map(u64::to_be_bytes).as_flattened());
        }
    }
}
