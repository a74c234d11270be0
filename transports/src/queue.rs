//! The bounded queue of messages for one peer.

use std::collections::VecDeque;

use bytes::Bytes;
use profiles::ByteSize;
use tracing::{debug, trace};

use crate::{Event, MAX_MESSAGE_BYTES, PeerId, SendError, output::Output};

/// Charged for each message, so that empty ones fill the queue too.
const OVERHEAD_BYTES: usize = 64;

#[derive(Debug)]
pub(crate) struct SendQueue {
    pub peer: PeerId,
    messages: VecDeque<Bytes>,
    bytes: usize,
    limit: usize,
    /// Whether a message was refused since the last [`Event::Writable`].
    is_blocked: bool,
}

impl SendQueue {
    pub fn new(peer: PeerId, ByteSize(limit): ByteSize) -> Self {
        Self {
            peer,
            messages: VecDeque::new(),
            bytes: 0,
            limit,
            is_blocked: false,
        }
    }

    /// Accepts any message while under the limit, so that one above the limit can be sent at all.
    pub fn push(&mut self, message: Bytes, out: &mut Output) -> Result<(), SendError> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(SendError::TooLarge(message.len()));
        }
        if self.bytes >= self.limit && !self.is_empty() {
            if !self.is_blocked {
                debug!(peer = self.peer.0, bytes = self.bytes, "send queue full");
            }
            self.is_blocked = true;
            out.counters.queue_full += 1;
            return Err(SendError::QueueFull(self.peer));
        }
        trace!(peer = self.peer.0, bytes = message.len(), "message queued");
        out.counters.messages_sent += 1;
        self.bytes += message.len() + OVERHEAD_BYTES;
        self.messages.push_back(message);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Bytes> {
        let message = self.messages.pop_front()?;
        self.bytes -= message.len() + OVERHEAD_BYTES;
        Some(message)
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Emits [`Event::Writable`] once after a refusal, when the queue is down to half.
    pub fn notify_writable(&mut self, out: &mut Output) {
        if self.is_blocked && self.bytes <= self.limit / 2 {
            debug!("send queue writable");
            self.is_blocked = false;
            out.events.push_back(Event::Writable(self.peer));
        }
    }
}
