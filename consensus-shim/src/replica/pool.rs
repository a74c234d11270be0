//! Requests that are not committed yet.
//!
//! They lie in the order of arrival, which is mostly that of the blocks too, and the index holds
//! nothing but their places. So both stay in the cache, however many requests are under way.

use std::collections::VecDeque;

use hashbrown::HashTable;

use crate::{Block, Digest, Request};

/// `None` where a request has left ahead of an older one.
type Slot = Option<(Digest, Request)>;

#[derive(Debug, Default)]
struct Slots {
    queue: VecDeque<Slot>,
    /// The place of the first. Places count on, and wrap.
    first: u32,
}

impl Slots {
    fn offset(&self, place: u32) -> usize {
        place.wrapping_sub(self.first) as usize
    }

    fn at(&self, place: u32) -> &(Digest, Request) {
        self.queue[self.offset(place)]
            .as_ref()
            .expect("the index names no empty slot")
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    slots: Slots,
    /// By the fingerprint of the digest, which is a hash already.
    places: HashTable<u32>,
    limit: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self {
            slots: Slots::default(),
            places: HashTable::new(),
            limit,
        }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    fn place_of(&self, digest: &Digest) -> Option<u32> {
        let is_it = |place: &u32| self.slots.at(*place).0 == *digest;
        self.places.find(digest.fingerprint(), is_it).copied()
    }

    pub fn get(&self, digest: &Digest) -> Option<&Request> {
        self.place_of(digest).map(|place| &self.slots.at(place).1)
    }

    /// Says whether the request is here now. A full pool takes none: it can be fetched with its block.
    pub fn insert(&mut self, digest: Digest, request: Request) -> bool {
        if self.place_of(&digest).is_some() {
            return true;
        }
        let has_room = self.len() < self.limit;
        if has_room {
            self.append(digest, request);
        }
        has_room
    }

    fn append(&mut self, digest: Digest, request: Request) {
        let place = self.slots.first.wrapping_add(self.slots.queue.len() as u32);
        self.slots.queue.push_back(Some((digest, request)));
        let rehash = |place: &u32| self.slots.at(*place).0.fingerprint();
        self.places
            .insert_unique(digest.fingerprint(), place, rehash);
    }

    pub fn remove(&mut self, digests: &[Digest]) {
        for digest in digests {
            let is_it = |place: &u32| self.slots.at(*place).0 == *digest;
            if let Ok(entry) = self.places.find_entry(digest.fingerprint(), is_it) {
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
        self.places.clear();
        for (digest, request) in std::mem::take(&mut self.slots.queue).into_iter().flatten() {
            if keep(&request) {
                self.append(digest, request);
            }
        }
    }

    /// The oldest requests that no block of `chain` has, at most `count`.
    pub fn batch<'a>(&self, count: usize, chain: impl Iterator<Item = &'a Block>) -> Vec<Digest> {
        let mut is_taken = vec![false; self.slots.queue.len()];
        for place in chain
            .flat_map(Block::digests)
            .filter_map(|digest| self.place_of(digest))
        {
            is_taken[self.slots.offset(place)] = true;
        }
        let free = self
            .slots
            .queue
            .iter()
            .zip(is_taken)
            .filter(|(_, is_taken)| !is_taken);
        free.filter_map(|(slot, _)| Some(slot.as_ref()?.0))
            .take(count)
            .collect()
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
        let mut pool = Pool::new(8);
        pool.slots.first = u32::MAX - 2;
        for n in [0, 1, 2, 1, 3, 4, 5, 6, 7, 8] {
            assert_eq!(pool.insert(request(n).digest(), request(n)), n < 8);
        }
        pool.remove(&digests(&[0, 2, 9]));
        let proposed = Block::of_digests(View(1), BlockRef::GENESIS, digests(&[3, 0]));
        assert_eq!(pool.batch(3, [&proposed].into_iter()), digests(&[1, 4, 5]));
        pool.remove(&digests(&[3, 4, 5, 6]));
        assert_eq!(pool.slots.queue.len(), 2);
        assert_eq!(pool.batch(9, [].into_iter()), digests(&[1, 7]));
        assert_eq!(pool.get(&request(7).digest()), Some(&request(7)));
    }
}
