//! An unreliable message must fit into a packet. A longer one goes in fragments, and has arrived
//! once all of them have.

use std::collections::BTreeMap;

use crate::traffic::Header;

/// Beyond this many, the oldest message that lacks a fragment is taken to be lost.
const MAX_PARTIAL_MESSAGES: usize = 4_096;

pub(super) struct Fragments {
    max_bytes: usize,
    /// How many have come of each message from each peer. A peer's pieces of one coded message
    /// share their count.
    received: BTreeMap<(Header, u16), usize>,
}

impl Fragments {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            received: BTreeMap::new(),
        }
    }

    /// How many fragments a message of `bytes` has, and the length of each.
    pub fn layout(&self, bytes: usize) -> (usize, usize) {
        let count = bytes.div_ceil(self.max_bytes);
        (count, bytes.div_ceil(count))
    }

    /// Counts a fragment of a message of `bytes`. True if it is the last.
    pub fn add(&mut self, from: u16, header: Header, bytes: usize) -> bool {
        let received = self.received.remove(&(header, from)).unwrap_or(0) + 1;
        if received == self.layout(bytes).0 {
            return true;
        }
        self.received.insert((header, from), received);
        if self.received.len() > MAX_PARTIAL_MESSAGES {
            self.received.pop_first();
        }
        false
    }
}
