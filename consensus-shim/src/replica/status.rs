//! What a replica reports about itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ReplicaId, View};

/// What a replica has counted since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tallies {
    /// Blocks that it proposed.
    pub proposals: u64,
    /// Times that it skipped to another term because a quorum had timed out.
    pub view_changes: u64,
    /// Times that it asked other signers, because one had not signed.
    pub signing_retries: u64,
    /// Votes that it cast against its lock, on a no-commit proof.
    pub unlocks: u64,
    /// Blocks that it fetched, for themselves or for their requests.
    pub blocks_fetched: u64,
    /// Times that it was too far behind to fetch, and adopted a checkpoint.
    pub checkpoints_adopted: u64,
    /// Requests that it did not execute, since an earlier block had committed them too.
    pub repeated_requests: u64,
    /// Messages that did not decode, or that no honest node would send.
    pub malformed: u64,
    /// Messages whose signature or QC did not verify.
    pub bad_signatures: u64,
}

/// The kind of message that a replica waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Awaited {
    /// Votes, as the next leader.
    Votes,
    /// New-view messages, as a new leader.
    NewViews,
    /// The leader's proposal.
    Proposal,
    /// Timeouts, for a view change.
    Timeouts,
}

/// Messages that a replica needs before its view can end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Wait {
    /// What is missing.
    pub awaited: Awaited,
    /// The view.
    pub view: View,
    /// The replicas that have not sent it.
    pub from: Vec<ReplicaId>,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let awaited = match self.awaited {
            Awaited::Votes => "votes",
            Awaited::NewViews => "new-view messages",
            Awaited::Proposal => "a proposal",
            Awaited::Timeouts => "timeouts",
        };
        let from: Vec<_> = self.from.iter().map(ReplicaId::to_string).collect();
        let from = from.join(", ");
        write!(f, "{} waited for {awaited} from {from}", self.view)
    }
}

/// A snapshot of a replica's progress.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The view that it is in.
    pub view: View,
    /// How many blocks it has committed.
    pub height: u64,
    /// The size of the signatures and the signer set in its highest QC, if it has one.
    pub certificate_bytes: Option<usize>,
    /// The replicas that have sent it an invalid vote.
    pub bad_voters: Vec<ReplicaId>,
    /// What it waits for.
    pub waits: Vec<Wait>,
    /// What it has counted.
    pub tallies: Tallies,
}
