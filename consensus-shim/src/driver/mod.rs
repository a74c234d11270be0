//! Runs the state machines on real transports, in the task that polls them.
//!
//! Replicas are peers 0 to n − 1 on both the consensus network and the client network, and the
//! clients follow from n on.

mod client;
mod observation;
mod replica;

use std::{
    collections::BTreeSet,
    io,
    task::{Context, Poll},
};

pub use client::ClientDriver;
pub use observation::{Observation, Observer};
pub use replica::ReplicaDriver;
use transports::{Event, PeerId, Transport};

use crate::{ClientId, Committee, ReplicaId};

/// The most events of one transport that are handled before anything else gets a turn.
const TURN_EVENTS: usize = 4096;

/// A replica's id on either network.
pub fn replica_peer(replica: ReplicaId) -> PeerId {
    PeerId(replica.0)
}

/// A client's id on the client network.
pub fn client_peer(client: ClientId, committee: &Committee) -> PeerId {
    PeerId(committee.size() as u16 + client.0)
}

/// A transport, and which of its links are down.
pub struct Network {
    /// The transport.
    pub transport: Box<dyn Transport>,
    down: BTreeSet<PeerId>,
}

impl Network {
    /// Takes a transport that has not been polled yet.
    pub fn new(transport: Box<dyn Transport>) -> Self {
        let down = transport.peers().into_iter().collect();
        Self { transport, down }
    }

    /// Whether every link is up.
    pub fn is_linked(&self) -> bool {
        self.down.is_empty()
    }

    /// Keeps the links up while there is no use for them. Messages are discarded.
    pub fn idle(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let mut turn = TURN_EVENTS;
        while self.next_event(cx, &mut turn)?.is_some() {}
        Ok(())
    }

    /// The next event, if there is one and the turn is not used up. If it is, another follows.
    fn next_event(&mut self, cx: &mut Context<'_>, turn: &mut usize) -> io::Result<Option<Event>> {
        if *turn == 0 {
            cx.waker().wake_by_ref();
            return Ok(None);
        }
        *turn -= 1;
        let Poll::Ready(event) = self.transport.poll_event(cx)? else {
            return Ok(None);
        };
        match event {
            Event::LinkUp(peer) => self.down.remove(&peer),
            Event::LinkReset(peer) => self.down.insert(peer),
            _ => false,
        };
        Ok(Some(event))
    }
}
