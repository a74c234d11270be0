//! A queue of requests that can be looked up by their hashes.
//!
//! They are stored in the order of arrival, which is mostly that of the blocks too, and the index holds
//! nothing but their positions. So both stay in the cache, however many requests are in flight.

use std::collections::VecDeque;

use hashbrown::HashTable;

use crate::{Block, Digest, Request};

/// `None` where a request has left ahead of an older one.
type Slot = Option<(Digest, Request)>;

#[derive(Debug, Default)]
struct Slots {
    queue: VecDeque<Slot>,
    /// The position of the first slot. Positions only rise, and wrap around.
    first: u32,
}

impl Slots {
    fn offset(&self, position: u32) -> usize {
        position.wrapping_sub(self.first) as usize
    }

    fn at(&self, position: u32) -> &(Digest, Request) {
        self.queue[self.offset(position)]
            .as_ref()
            .expect("the index names no empty slot")
    }
}

#[derive(Debug)]
pub(super) struct RequestQueue {
    slots: Slots,
    /// Keyed by the digest's fingerprint, which is a hash already.
    positions: HashTable<u32>,
    capacity: usize,
}

impl RequestQueue {
    pub fn new(capacity: usize) -> Self {
        Self {
            slots: Slots::default(),
            positions: HashTable::new(),
            capacity,
        }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    fn position_of(&self, digest: &Digest) -> Option<u32> {
        let matches = |position: &u32| self.slots.at(*position).0 == *digest;
        self.positions.find(digest.fingerprint(), matches).copied()
    }

    pub fn get(&self, digest: &Digest) -> Option<&Request> {
        self.position_of(digest)
            .map(|position| &self.slots.at(position).1)
    }

    /// Returns whether the request is here now. A full queue takes none: it can be fetched with its block.
    pub fn insert(&mut self, digest: Digest, request: Request) -> bool {
        if self.position_of(&digest).is_some() {
            return true;
        }
        let has_room = self.len() < self.capacity;
        if has_room {
            self.append(digest, request);
        }
        has_room
    }

    fn append(&mut self, digest: Digest, request: Request) {
        let position = self.slots.first.wrapping_add(self.slots.queue.len() as u32);
        self.slots.queue.push_back(Some((digest, request)));
        let rehash = |position: &u32| self.slots.at(*position).0.fingerprint();
        self.positions
            .insert_unique(digest.fingerprint(), position, rehash);
    }

    pub fn remove(&mut self, digests: &[Digest]) {
        for digest in digests {
            let matches = |position: &u32| self.slots.at(*position).0 == *digest;
            if let Ok(entry) = self.positions.find_entry(digest.fingerprint(), matches) {
                let offset = self.slots.offset(entry.remove().0);
                self.slots.queue[offset] = None;
            }
        }
        while self.slots.queue.front().is_some_and(Option::is_none) {
            self.slots.queue.pop_front();
            self.slots.first = self.slots.first.wrapping_add(1);
        }
        // One old request must not pin the slots of all that came and went after it.
        if self.slots.queue.len() > 2 * self.len() {
            self.retain(|_| true);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Request) -> bool) {
        self.positions.clear();
        for (digest, request) in std::mem::take(&mut self.slots.queue).into_iter().flatten() {
            if keep(&request) {
                self.append(digest, request);
            }
        }
    }

    /// The oldest requests that no block of `chain` has, at most `count`.
    pub fn batch<'a>(&self, count: usize, chain: impl Iterator<Item = &'a Block>) -> Vec<Digest> {
        let mut is_taken = vec![false; self.slots.queue.len()];
        for digest in chain.flat_map(Block::digests) {
            if let Some(position) = self.position_of(digest) {
                is_taken[self.slots.offset(position)] = true;
            }
        }
        let slots = self.slots.queue.iter().zip(is_taken);
        let free = slots.filter(|(_, is_taken)| !is_taken);
        let digests = free.filter_map(|(slot, _)| Some(slot.as_ref()?.0));
        digests.take(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BlockRef, ClientId, View};

    #[test]
    fn requests_are_batched_once_and_in_order_whichever_leave_and_though_places_wrap() {
        let request = |sequence| Request {
            client: ClientId(0),
            sequence,
            payload: "".into(),
        };
        let digests = |all: &[u64]| Vec::from_iter(all.iter().map(|n| request(*n).digest()));
        let mut queue = RequestQueue::new(8);
        queue.slots.first = u32::MAX - 2;
        for n in [0, 1, 2, 1, 3, 4, 5, 6, 7, 8] {
            assert_eq!(queue.insert(request(n).digest(), request(n)), n < 8);
        }
        queue.remove(&digests(&[0, 2, 9]));
        let proposed = Block::from_digests(View(1), BlockRef::GENESIS, digests(&[3, 0]));
        assert_eq!(queue.batch(3, [&proposed].into_iter()), digests(&[1, 4, 5]));
        queue.remove(&digests(&[3, 4, 5, 6]));
        assert_eq!(queue.slots.queue.len(), 2);
        assert_eq!(queue.batch(9, [].into_iter()), digests(&[1, 7]));
        assert_eq!(queue.get(&request(7).digest()), Some(&request(7)));
    }
}
