//! What all nodes of a run agree on beforehand, and the limits that follow from it.

use std::time::Duration;

use profiles::named_enum;
use serde::{Deserialize, Serialize};
use transports::MAX_MESSAGE_BYTES;

use crate::{Committee, Executed, LeaderPolicy, wire};

named_enum! {
    /// The protocols.
    pub enum Consensus("consensus protocol") {
        /// Chained three-phase HotStuff.
        HotStuff = "hotstuff",
        /// Two phases, and a new leader that shows a quorum's timeouts to all.
        Jolteon = "jolteon",
        /// Two phases, and a new leader that shows a proof only to a replica that is locked.
        Wendy = "wendy",
    }
}

named_enum! {
    /// What a proposal carries of each request.
    pub enum BlockContents("block contents") {
        /// Its hash. A replica has the request from the client, or else fetches it.
        Hashes = "hashes",
        /// The request itself. Only who proposes it has its payload from the client.
        Payloads = "payloads",
    }
}

named_enum! {
    /// When a leader verifies votes.
    pub enum Verification("way to verify") {
        /// Each as it comes.
        Each = "each",
        /// A quorum's once they are combined, and each only if that fails.
        Combined = "combined",
    }
}

/// When clients send.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Load {
    /// A closed loop: whenever a request completes, so a slow system is offered less.
    Closed {
        /// Requests in flight at each client.
        in_flight: usize,
    },
    /// An open loop: at even intervals, whatever the system does. Latency counts from the intended
    /// time, which avoids coordinated omission.
    Open {
        /// Requests a second, of all clients together.
        rate: f64,
    },
}

impl Load {
    /// The most requests that one client can have in flight.
    pub const MAX_IN_FLIGHT: usize = Executed::MAX_AHEAD as usize / 2;
}

/// What a request takes in memory beside its payload, roughly.
const REQUEST_OVERHEAD_BYTES: usize = 128;

/// The settings of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The protocol.
    pub consensus: Consensus,
    /// The replicas.
    pub committee: Committee,
    /// The number of clients.
    pub clients: u16,
    /// How the clients send.
    pub load: Load,
    /// The maximum number of requests in a block.
    pub batch: usize,
    /// The bytes in a request, and in a reply if blocks carry hashes.
    pub payload: usize,
    /// What a proposal carries.
    pub blocks: BlockContents,
    /// How long a leader waits for a batch to fill.
    pub batch_wait: Duration,
    /// When a leader verifies votes.
    pub verification: Verification,
    /// How long a leader that has a quorum's votes waits for the others'.
    pub vote_wait: Duration,
    /// How long a node in a tree waits for its children, for each level below it.
    pub tree_wait: Duration,
    /// How long a replica with work to do waits for a view to end, before back-off.
    pub view_timeout: Duration,
    /// How long a committed request takes to execute.
    pub execute: Duration,
    /// The maximum number of blocks between checkpoints; there are fewer if blocks are large.
    pub checkpoint_blocks: usize,
}

impl Settings {
    /// HotStuff among `replicas` with a fixed leader, batches of 50, and one closed-loop client.
    pub fn new(replicas: u16) -> Self {
        Self {
            consensus: Consensus::HotStuff,
            committee: Committee::new(replicas, LeaderPolicy::Fixed),
            clients: 1,
            load: Load::Closed { in_flight: 200 },
            batch: 50,
            payload: 0,
            blocks: BlockContents::Hashes,
            batch_wait: Duration::from_millis(1),
            verification: Verification::Each,
            vote_wait: Duration::ZERO,
            tree_wait: Duration::from_millis(20),
            view_timeout: Duration::from_secs(5),
            execute: Duration::ZERO,
            checkpoint_blocks: 128,
        }
    }

    /// Whether a full block fits one message, both as hashes and, to be fetched, as payloads.
    pub fn blocks_fit_a_message(&self) -> bool {
        let request = (wire::REQUEST_HEADER_BYTES + self.payload).max(32);
        let qc_and_headers = 256 + 256 * self.committee.size();
        self.batch.saturating_mul(request) <= MAX_MESSAGE_BYTES - qc_and_headers
    }

    /// The most requests that a client has in flight. In an open loop, later ones wait at the
    /// client, and their latency runs meanwhile.
    pub fn window(&self) -> usize {
        match self.load {
            Load::Closed { in_flight } => in_flight,
            Load::Open { .. } => {
                let share = self.requests_in(16 << 20).min(65_536) / usize::from(self.clients);
                share.max(4 * self.batch).min(Load::MAX_IN_FLIGHT)
            }
        }
    }

    /// Room for a replica's replies to all that a client has in flight, twice over.
    pub fn reply_queue_bytes(&self) -> usize {
        2 * self.window() * (self.reply_payload() + REQUEST_OVERHEAD_BYTES)
    }

    /// Whether a client sends a payload only to the proposers, and announces the request to the rest.
    pub(crate) fn announces_requests(&self) -> bool {
        self.blocks == BlockContents::Payloads && self.payload > 0
    }

    pub(crate) fn reply_payload(&self) -> usize {
        match self.blocks {
            BlockContents::Hashes => self.payload,
            BlockContents::Payloads => 0,
        }
    }

    /// Room for a pipeline of full blocks with their payloads, as when a replica fetches them.
    pub fn block_queue_bytes(&self) -> usize {
        4 * self.batch * (self.payload + REQUEST_OVERHEAD_BYTES)
    }

    /// Room for all that the clients have in flight, and for a replica to lag a while behind.
    pub(crate) fn mempool_capacity(&self) -> usize {
        let in_flight = usize::from(self.clients) * self.window();
        (2 * in_flight).max(self.requests_in(16 << 20).min(32_768))
    }

    pub(crate) fn checkpoint_interval(&self) -> usize {
        (self.requests_in(4 << 20) / self.batch).clamp(1, self.checkpoint_blocks)
    }

    fn requests_in(&self, bytes: usize) -> usize {
        bytes / (self.payload + REQUEST_OVERHEAD_BYTES)
    }
}
