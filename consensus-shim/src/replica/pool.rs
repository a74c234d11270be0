//! Requests that are not committed yet.

use std::collections::{HashMap, HashSet, VecDeque};

use foldhash::fast::FixedState;

use crate::{Block, Digest, Request};

/// The keys are hashes already, so they need no secret seed.
#[derive(Debug)]
pub(super) struct Pool {
    requests: HashMap<Digest, Request, FixedState>,
    /// In order of arrival. May still name requests that have left.
    order: VecDeque<Digest>,
    limit: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self {
            requests: HashMap::default(),
            order: VecDeque::new(),
            limit,
        }
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn get(&self, digest: &Digest) -> Option<&Request> {
        self.requests.get(digest)
    }

    /// Does nothing if the pool is full: the request can be fetched with its block.
    pub fn insert(&mut self, request: Request) {
        if self.len() < self.limit {
            let digest = request.digest();
            if self.requests.insert(digest, request).is_none() {
                self.order.push_back(digest);
            }
        }
    }

    pub fn remove(&mut self, digests: &[Digest]) {
        for digest in digests {
            self.requests.remove(digest);
        }
        while (self.order.front()).is_some_and(|oldest| !self.requests.contains_key(oldest)) {
            self.order.pop_front();
        }
        // One old request must not pin the names of all that came and went after it.
        if self.order.len() > 2 * self.len() {
            self.compact();
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Request) -> bool) {
        self.requests.retain(|_, request| keep(request));
        self.compact();
    }

    fn compact(&mut self) {
        self.order
            .retain(|digest| self.requests.contains_key(digest));
    }

    /// The oldest requests that no block of `chain` has, at most `count`.
    pub fn batch<'a>(&self, count: usize, chain: impl Iterator<Item = &'a Block>) -> Vec<Digest> {
        let taken: HashSet<_, FixedState> = chain.flat_map(Block::digests).collect();
        let is_free = |digest: &&Digest| !taken.contains(digest) && self.get(digest).is_some();
        self.order
            .iter()
            .filter(is_free)
            .take(count)
            .copied()
            .collect()
    }
}
