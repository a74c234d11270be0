//! Requests whose payloads travel in blocks.
//!
//! A client sends such a payload only to who will propose it, and announces the request without it
//! to the rest, so that their view timers run. A leader that lacks a payload asks the client.

use std::collections::BTreeSet;

use super::{Action, Replica};
use crate::{Block, Checkpoint, ClientId, Request, Want, wire::Wire};

/// How many batches a proposer gets hold of: those of a pipeline, of a rotating leader's term, and
/// of the term before it. Without a limit, each leader in turn would ask for a whole backlog.
const WANTED_BATCHES: usize = 12;

/// The sequence number comes first, so that the clients take turns.
type RequestId = (u64, ClientId);

fn id_of(request: &Request) -> RequestId {
    (request.sequence, request.client)
}

/// Each uncommitted request that a client has told of is in one of these.
#[derive(Debug, Default)]
pub(super) struct Announcements {
    lacking: BTreeSet<RequestId>,
    wanted: BTreeSet<RequestId>,
    in_pool: BTreeSet<RequestId>,
}

impl Announcements {
    /// How many requests are known without their payloads.
    pub fn missing(&self) -> usize {
        self.lacking.len() + self.wanted.len()
    }

    /// Says whether its payload was missing.
    fn remove(&mut self, id: RequestId) -> bool {
        self.in_pool.remove(&id);
        self.lacking.remove(&id) || self.wanted.remove(&id)
    }

    pub fn on_commit(&mut self, block: &Block) {
        for request in block.requests().unwrap_or_default() {
            self.remove(id_of(request));
        }
    }

    pub fn on_checkpoint(&mut self, checkpoint: &Checkpoint) {
        for set in [&mut self.lacking, &mut self.wanted, &mut self.in_pool] {
            set.retain(|(sequence, client)| checkpoint.admits(*client, *sequence));
        }
    }
}

impl Replica {
    /// Takes a request that may have come without its payload.
    pub(super) fn admit_announced(&mut self, request: Request) {
        let id = id_of(&request);
        if self.announcements.in_pool.contains(&id) {
            return;
        }
        // If it was wanted, the question or the answer may have been lost, so it is asked again.
        self.announcements.remove(id);
        if !request.payload.is_empty() && self.pool.insert(request.digest(), request) {
            self.announcements.in_pool.insert(id);
        } else if self.announcements.missing() < self.settings.pool_limit() {
            self.announcements.lacking.insert(id);
        }
    }

    /// Keeps the payloads that `block` brings, to propose them again should it be abandoned.
    pub(super) fn keep_payloads(&mut self, block: &Block) {
        if self.announcements.missing() == 0 {
            return;
        }
        let requests = block.requests().unwrap_or_default();
        for (digest, request) in block.digests().iter().zip(requests) {
            let id = id_of(request);
            if !self.announcements.in_pool.contains(&id)
                && self.announcements.remove(id)
                && self.pool.insert(*digest, request.clone())
            {
                self.announcements.in_pool.insert(id);
            }
        }
    }

    pub(super) fn ask_for_payloads(&mut self) {
        if self.announcements.lacking.is_empty() {
            return;
        }
        let mut proposers = self.settings.committee.proposers(self.pacemaker.view());
        if !proposers.any(|proposer| proposer == self.id) {
            return;
        }
        while self.pool.len() + self.announcements.wanted.len()
            < WANTED_BATCHES * self.settings.batch
        {
            let Some((sequence, client)) = self.announcements.lacking.pop_first() else {
                return;
            };
            self.announcements.wanted.insert((sequence, client));
            self.actions.push_back(Action::Reply {
                to: client,
                message: Want { sequence }.encode(),
            });
        }
    }
}
