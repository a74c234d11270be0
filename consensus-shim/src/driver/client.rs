//! Runs a client.

use std::{
    collections::BTreeSet,
    io,
    task::Context,
    time::{Duration, Instant},
};

use transports::{Clock, Event, PeerId};

use super::{EVENT_BUDGET, Network};
use crate::{Client, ReplicaId};

/// A client on its network.
pub struct ClientDriver {
    /// The state machine. While there is none, the links are only kept up.
    pub client: Option<Client>,
    /// Links with the replicas.
    pub replicas: Network,
    /// Replicas whose queue is full.
    blocked: BTreeSet<PeerId>,
    clock: Box<dyn Clock>,
}

impl ClientDriver {
    /// A driver without a client yet.
    pub fn new(replicas: Network, clock: Box<dyn Clock>) -> Self {
        Self {
            client: None,
            replicas,
            blocked: BTreeSet::new(),
            clock,
        }
    }

    /// Handles what has arrived and what is due. `cx` is woken when there is more.
    /// `on_completion` is told the time and the latency of each request that completes.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut on_completion: impl FnMut(Instant, Duration),
    ) -> io::Result<()> {
        let Some(client) = &mut self.client else {
            return self.replicas.idle(cx);
        };
        let mut budget = EVENT_BUDGET;
        while let Some(event) = self.replicas.next_event(cx, &mut budget)? {
            match event {
                Event::Message { from, message } => {
                    let now = self.clock.now();
                    if let Some(latency) = client.handle_reply(ReplicaId(from.0), message, now) {
                        on_completion(now, latency);
                    }
                }
                Event::LinkReset(peer) => client.handle_reset(ReplicaId(peer.0)),
                Event::Writable(peer) => {
                    self.blocked.remove(&peer);
                }
                _ => {}
            }
        }
        client.tick(self.clock.now(), |replica, message| {
            let peer = PeerId(replica.0);
            let is_sent = !self.blocked.contains(&peer)
                && self.replicas.transport.send(peer, message).is_ok();
            if !is_sent {
                self.blocked.insert(peer);
            }
            is_sent
        });
        self.replicas.transport.flush(cx)?;
        self.clock.wake_at(cx, client.deadline())
    }
}
