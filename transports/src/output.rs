//! The events and counters that an endpoint's links produce.

use std::collections::VecDeque;

use bytes::Bytes;
use tracing::{debug, trace};

use crate::{Counters, Event, PeerId, monitor::LinkMonitor};

/// The error is the reason for which a packet, or part of one, was rejected.
pub(crate) type Handled = Result<(), &'static str>;

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub events: VecDeque<Event>,
    pub counters: Counters,
    pub monitor: LinkMonitor,
}

impl Output {
    pub fn deliver(&mut self, from: PeerId, message: Bytes) {
        trace!(bytes = message.len(), "message received");
        self.counters.messages_received += 1;
        self.events.push_back(Event::Message { from, message });
    }

    pub fn link_up(&mut self, peer: PeerId) {
        debug!("link up");
        self.events.push_back(Event::LinkUp(peer));
    }

    pub fn link_reset(&mut self, peer: PeerId, reason: &str) {
        debug!(reason, "link reset");
        self.counters.link_resets += 1;
        self.events.push_back(Event::LinkReset(peer));
    }

    pub fn reject(&mut self, reason: &str) {
        debug!(reason, "input rejected");
        self.counters.rejected += 1;
    }

    pub fn reject_if_err(&mut self, handled: Handled) {
        if let Err(reason) = handled {
            self.reject(reason);
        }
    }
}
