//! Runs the state machines on real transports, in the task that polls them.
//!
//! Replicas are peers 0 to n − 1 on both the consensus network and the client network, and the
//! clients follow from n on.

mod client;
mod replica;

use std::{
    collections::BTreeSet,
    io,
    task::{Context, Poll},
};

pub use client::ClientDriver;
pub use replica::{Observation, Observer, ReplicaDriver};
use transports::{Event, PeerId, Transport};

/// How many events of one transport a poll handles before it yields.
const EVENT_BUDGET: usize = 4096;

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
        let mut budget = EVENT_BUDGET;
        while self.next_event(cx, &mut budget)?.is_some() {}
        Ok(())
    }

    /// The next event, if there is one. Once `budget` is spent, it asks to be polled again instead.
    fn next_event(
        &mut self,
        cx: &mut Context<'_>,
        budget: &mut usize,
    ) -> io::Result<Option<Event>> {
        if *budget == 0 {
            cx.waker().wake_by_ref();
            return Ok(None);
        }
        *budget -= 1;
        let Poll::Ready(event) = self.transport.poll_event(cx)? else {
            return Ok(None);
        };
        if let Event::LinkUp(peer) = event {
            self.down.remove(&peer);
        } else if let Event::LinkReset(peer) = event {
            self.down.insert(peer);
        }
        Ok(Some(event))
    }
}
