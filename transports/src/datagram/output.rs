//! Where a protocol's links put what they have to tell.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::{Counters, Event, PeerId, queue::SendQueue};

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub events: VecDeque<Event>,
    pub counters: Counters,
}

impl Output {
    pub fn deliver(&mut self, from: PeerId, message: Bytes) {
        self.counters.messages_received += 1;
        self.events.push_back(Event::Message { from, message });
    }

    pub fn link_up(&mut self, peer: PeerId) {
        self.events.push_back(Event::LinkUp(peer));
    }

    pub fn link_reset(&mut self, peer: PeerId) {
        self.counters.link_resets += 1;
        self.events.push_back(Event::LinkReset(peer));
    }

    pub fn note_room(&mut self, queue: &mut SendQueue) {
        self.events.extend(queue.poll_writable());
    }
}
