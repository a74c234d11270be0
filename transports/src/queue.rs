//! The bounded queue of messages for one peer.

use std::collections::VecDeque;

use bytes::Bytes;
use profiles::ByteSize;

use crate::{Counters, Event, MAX_MESSAGE_BYTES, PeerId, SendError};

/// Charged for each message, so that empty ones fill the queue too.
const OVERHEAD_BYTES: usize = 64;

#[derive(Debug)]
pub(crate) struct SendQueue {
    peer: PeerId,
    messages: VecDeque<Bytes>,
    bytes: usize,
    limit: usize,
    refused: bool,
}

impl SendQueue {
    pub fn new(peer: PeerId, ByteSize(limit): ByteSize) -> Self {
        Self {
            peer,
            messages: VecDeque::new(),
            bytes: 0,
            limit,
            refused: false,
        }
    }

    /// Takes any message while under the limit, so that one above the limit can be sent at all.
    pub fn push(&mut self, message: Bytes, counters: &mut Counters) -> Result<(), SendError> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(SendError::TooLarge(message.len()));
        }
        if self.bytes >= self.limit && !self.is_empty() {
            self.refused = true;
            counters.queue_full += 1;
            return Err(SendError::QueueFull(self.peer));
        }
        counters.messages_sent += 1;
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

    /// [`Event::Writable`], once after a refusal, when the queue is down to half.
    pub fn poll_writable(&mut self) -> Option<Event> {
        let writable = self.refused && self.bytes <= self.limit / 2;
        self.refused &= !writable;
        writable.then_some(Event::Writable(self.peer))
    }
}
