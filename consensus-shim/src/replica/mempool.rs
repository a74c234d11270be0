//! The mempool: the requests that are not committed yet.
//!
//! Where blocks carry payloads, a client sends a payload only to the replicas that will propose it.
//! To the others it announces the request without it, so that their view timers run. A leader that
//! lacks a payload asks the client.

use std::collections::BTreeSet;

use super::request_queue::RequestQueue;
use crate::{Block, Checkpoint, ClientId, Request, Settings};

/// How many batches of payloads a proposer collects: those of a pipeline, of a rotating leader's
/// term, and of the term before it. Without a limit, each leader would ask for a whole backlog.
const MAX_REQUESTED_BATCHES: usize = 12;

/// The sequence number comes first, so that the clients are served round-robin.
type RequestId = (u64, ClientId);

fn id_of(request: &Request) -> RequestId {
    (request.sequence, request.client)
}

#[derive(Debug)]
pub(super) struct Mempool {
    /// The requests that can be proposed.
    pub requests: RequestQueue,
    settings: Settings,
    /// If clients announce requests, each known request is in one of these three sets.
    announced: BTreeSet<RequestId>,
    requested: BTreeSet<RequestId>,
    complete: BTreeSet<RequestId>,
}

impl Mempool {
    pub fn new(settings: &Settings) -> Self {
        Self {
            requests: RequestQueue::new(settings.mempool_capacity()),
            settings: *settings,
            announced: BTreeSet::new(),
            requested: BTreeSet::new(),
            complete: BTreeSet::new(),
        }
    }

    pub fn insert(&mut self, request: Request) {
        if !self.settings.announces_requests() {
            self.requests.insert(request.digest(), request);
            return;
        }
        let id = id_of(&request);
        if self.complete.contains(&id) {
            return;
        }
        // If its payload was requested, that or the answer may be lost, so it is requested again.
        self.remove_missing(id);
        if !request.payload.is_empty() && self.requests.insert(request.digest(), request) {
            self.complete.insert(id);
        } else if self.missing_payloads() < self.settings.mempool_capacity() {
            self.announced.insert(id);
        }
    }

    pub fn missing_payloads(&self) -> usize {
        self.announced.len() + self.requested.len()
    }

    /// Returns whether the payload was missing.
    fn remove_missing(&mut self, id: RequestId) -> bool {
        self.announced.remove(&id) || self.requested.remove(&id)
    }

    pub fn next_payload_to_request(&mut self) -> Option<RequestId> {
        let limit = MAX_REQUESTED_BATCHES * self.settings.batch;
        if self.requests.len() + self.requested.len() >= limit {
            return None;
        }
        let id = self.announced.pop_first()?;
        self.requested.insert(id);
        Some(id)
    }

    /// Keeps the missing payloads that `block` has, to propose them again if it is abandoned.
    pub fn keep_payloads(&mut self, block: &Block) {
        if self.missing_payloads() == 0 {
            return;
        }
        let requests = block.requests().unwrap_or_default();
        for (digest, request) in block.digests().iter().zip(requests) {
            let id = id_of(request);
            if self.remove_missing(id) && self.requests.insert(*digest, request.clone()) {
                self.complete.insert(id);
            }
        }
    }

    pub fn on_commit(&mut self, block: &Block) {
        self.requests.remove(block.digests());
        if self.settings.announces_requests() {
            for id in block.requests().unwrap_or_default().iter().map(id_of) {
                self.complete.remove(&id);
                self.remove_missing(id);
            }
        }
    }

    pub fn on_checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.requests.retain(|it| checkpoint.would_execute(it));
        for set in [&mut self.announced, &mut self.requested, &mut self.complete] {
            set.retain(|(sequence, client)| checkpoint.admits(*client, *sequence));
        }
    }
}
