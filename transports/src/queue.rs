//! The bounded queues of messages for one peer, one for each lane.

use std::collections::VecDeque;

use bytes::Bytes;
use tracing::{debug, trace};

use crate::{
    Config, Effective, Event, Lane, Lanes, MAX_MESSAGE_BYTES, PeerId, SendError,
    max_unreliable_bytes, output::Output,
};

/// Charged for each message, so that empty ones fill the queue too.
const OVERHEAD_BYTES: usize = 64;

#[derive(Debug, Default)]
struct Queue {
    messages: VecDeque<Bytes>,
    bytes: usize,
    /// Whether a message was refused since the last [`Event::Writable`].
    is_blocked: bool,
}

#[derive(Debug)]
pub(crate) struct SendQueue {
    pub peer: PeerId,
    /// By [`Lane`].
    queues: [Queue; 3],
    lanes: Lanes,
    limit: usize,
    mtu: u16,
}

impl SendQueue {
    /// With the lanes and the size in `effective`.
    pub fn new(peer: PeerId, config: &Config, effective: &Effective) -> Self {
        Self {
            peer,
            queues: Default::default(),
            lanes: effective.lanes,
            limit: effective.windows.send_queue.unwrap_or_default().0,
            mtu: config.mtu,
        }
    }

    /// Accepts any message while under the limit, so that one above the limit can be sent at all.
    pub fn push(&mut self, lane: Lane, message: Bytes, out: &mut Output) -> Result<(), SendError> {
        if !self.lanes.has(lane) {
            return Err(SendError::NoLane(lane));
        }
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(SendError::TooLarge(message.len()));
        }
        if lane == Lane::Unreliable && message.len() > max_unreliable_bytes(self.mtu) {
            return Err(SendError::AbovePacket(message.len()));
        }
        let queue = &mut self.queues[lane as usize];
        if queue.bytes >= self.limit && !queue.messages.is_empty() {
            if !queue.is_blocked {
                debug!(peer = self.peer.0, bytes = queue.bytes, "send queue full");
            }
            queue.is_blocked = true;
            out.counters.queue_full += 1;
            return Err(SendError::QueueFull(self.peer));
        }
        trace!(peer = self.peer.0, bytes = message.len(), "message queued");
        out.counters.messages_sent += 1;
        queue.bytes += message.len() + OVERHEAD_BYTES;
        queue.messages.push_back(message);
        Ok(())
    }

    pub fn peek(&self, lane: Lane) -> Option<&Bytes> {
        self.queues[lane as usize].messages.front()
    }

    pub fn pop(&mut self, lane: Lane) -> Option<Bytes> {
        let queue = &mut self.queues[lane as usize];
        let message = queue.messages.pop_front()?;
        queue.bytes -= message.len() + OVERHEAD_BYTES;
        Some(message)
    }

    pub fn bytes(&self, lane: Lane) -> usize {
        self.queues[lane as usize].bytes
    }

    pub fn has(&self, lane: Lane) -> bool {
        self.peek(lane).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.messages.is_empty())
    }

    /// Emits [`Event::Writable`] once after a refusal, when that lane's queue is down to half.
    pub fn notify_writable(&mut self, out: &mut Output) {
        for queue in &mut self.queues {
            if queue.is_blocked && queue.bytes <= self.limit / 2 {
                debug!("send queue writable");
                queue.is_blocked = false;
                out.events.push_back(Event::Writable(self.peer));
            }
        }
    }
}
