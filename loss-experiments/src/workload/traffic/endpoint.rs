//! A transport as the traffic's roles use it.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    task::{Context, Poll},
};

use transports::{Event, PeerId, Transport};

pub(super) struct Endpoint {
    pub transport: Box<dyn Transport>,
    /// The peers that it has yet to link with for the first time.
    unlinked: BTreeSet<PeerId>,
    /// Messages from peers that started a moment earlier.
    early: VecDeque<Event>,
}

impl Endpoint {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            unlinked: transport.peers().into_iter().collect(),
            transport,
            early: VecDeque::new(),
        }
    }

    pub fn is_linked(&self) -> bool {
        self.unlinked.is_empty()
    }

    /// Brings the links up, before the start.
    pub fn link_up(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(event) = self.transport.poll_event(cx)? {
            match event {
                Event::LinkUp(peer) => drop(self.unlinked.remove(&peer)),
                Event::Message { .. } => self.early.push_back(event),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn next_event(&mut self, cx: &mut Context<'_>) -> io::Result<Option<Event>> {
        if let Some(event) = self.early.pop_front() {
            return Ok(Some(event));
        }
        Ok(match self.transport.poll_event(cx)? {
            Poll::Ready(event) => Some(event),
            Poll::Pending => None,
        })
    }
}
