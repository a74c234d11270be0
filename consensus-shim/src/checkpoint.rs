//! Checkpoints: the state that remains of a chain once its blocks are pruned.

use rangemap::RangeSet;

use crate::{BlockRef, ClientId, Digest, Request};

/// Which of one client's requests have been executed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Executed {
    /// All sequence numbers below this one.
    pub(crate) watermark: u64,
    /// Those above the watermark that were executed out of order.
    pub(crate) ahead: RangeSet<u64>,
}

impl Executed {
    /// How far a client may run ahead of its oldest unfinished request. Requests beyond are not
    /// executed, which bounds what is remembered here.
    pub const MAX_AHEAD: u64 = 1 << 20;

    fn contains(&self, sequence: u64) -> bool {
        sequence < self.watermark || self.ahead.contains(&sequence)
    }

    fn admits(&self, sequence: u64) -> bool {
        !self.contains(sequence) && sequence - self.watermark < Self::MAX_AHEAD
    }

    fn insert(&mut self, sequence: u64) {
        if sequence > self.watermark {
            return self.ahead.insert(sequence..sequence + 1);
        }
        self.watermark += 1;
        if let Some(run) = self.ahead.get(&self.watermark).cloned() {
            self.watermark = run.end;
            self.ahead.remove(run);
        }
    }
}

/// The state after a committed block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// How many blocks are committed.
    pub height: u64,
    /// The last of them.
    pub block: BlockRef,
    /// A rolling hash of them all, and of how many requests each executed.
    pub chain: Digest,
    /// The executed requests, by client.
    pub executed: Vec<Executed>,
}

impl Checkpoint {
    pub(crate) fn genesis(clients: u16) -> Self {
        Self {
            height: 0,
            block: BlockRef::GENESIS,
            chain: Digest::default(),
            executed: vec![Executed::default(); clients.into()],
        }
    }

    fn executed_by(&self, client: ClientId) -> Option<&Executed> {
        self.executed.get(usize::from(client.0))
    }

    pub(crate) fn has_executed(&self, request: &Request) -> bool {
        let executed = self.executed_by(request.client);
        executed.is_some_and(|executed| executed.contains(request.sequence))
    }

    pub(crate) fn would_execute(&self, request: &Request) -> bool {
        self.admits(request.client, request.sequence)
    }

    pub(crate) fn admits(&self, client: ClientId, sequence: u64) -> bool {
        let executed = self.executed_by(client);
        executed.is_some_and(|executed| executed.admits(sequence))
    }

    /// Moves past `block`, and returns those of its `requests` that are not duplicates.
    pub(crate) fn advance(&mut self, block: BlockRef, requests: &[Request]) -> Vec<Request> {
        let mut fresh = Vec::with_capacity(requests.len());
        for request in requests {
            if self.would_execute(request) {
                self.executed[usize::from(request.client.0)].insert(request.sequence);
                fresh.push(request.clone());
            }
        }
        let count = (fresh.len() as u64).to_be_bytes();
        self.chain = Digest::of([&self.chain.0[..], &block.id.0, &count]);
        self.height += 1;
        self.block = block;
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_executes_once_in_whatever_order_it_comes() {
        let requests = [2, 0, 2, 3, 1, 0, Executed::MAX_AHEAD + 4].map(|sequence| Request {
            client: ClientId(0),
            sequence,
            payload: "".into(),
        });
        let mut state = Checkpoint::genesis(1);
        let fresh = state.advance(BlockRef::GENESIS, &requests);
        let sequences: Vec<_> = fresh.iter().map(|request| request.sequence).collect();
        assert_eq!(sequences, [2, 0, 3, 1]);
        assert!(state.executed[0].watermark == 4 && state.executed[0].ahead.is_empty());
    }
}
