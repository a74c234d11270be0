//! What nodes say to each other. The sender is the peer that the transport names.

use bytes::Bytes;

use crate::{Block, BlockRef, Certificate, Checkpoint, Claim, Proof, Request, SignedTimeout, View};

/// The leader's block for a view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    /// The block.
    pub block: Block,
    /// Certifies the block's parent.
    pub proof: Proof,
    /// What the votes are to be signed with, if the scheme needs that and the leader has it.
    pub context: Bytes,
    /// In Jolteon, after a view change: a quorum's, in rising order.
    pub timeouts: Vec<SignedTimeout>,
    /// Over [`Statement::Proposal`](crate::Statement::Proposal).
    pub signature: Bytes,
}

/// A replica's answer to a proposal that it accepts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vote {
    /// The block.
    pub block: BlockRef,
    /// 0 for the proposal's context, or else that of a [`Message::SignAgain`].
    pub attempt: u8,
    /// From [`Scheme::vote`](crate::signature::Scheme::vote).
    pub signature: Bytes,
    /// From [`Scheme::offer`](crate::signature::Scheme::offer).
    pub offer: Bytes,
}

/// From one replica to another.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    /// To all, directly or down the tree.
    Proposal(Proposal),
    /// To the leader of the next view.
    Vote(Vote),
    /// The sender has given up on a view; to all.
    Timeout {
        /// The view.
        view: View,
        /// In Jolteon, the highest that the sender knows.
        certificate: Option<Certificate>,
        /// Over [`Statement::Timeout`](crate::Statement::Timeout).
        signature: Bytes,
    },
    /// The sender has entered a view by a view change; to that view's leader.
    NewView {
        /// The view.
        view: View,
        /// The highest that the sender knows.
        certificate: Certificate,
        /// Over [`Statement::NewView`](crate::Statement::NewView); in Wendy, a share.
        signature: Bytes,
    },
    /// The sender's highest certificate, for a replica that showed that it is behind.
    Certificate(Certificate),
    /// Asks for blocks with their requests.
    Fetch {
        /// The highest block wanted.
        tip: BlockRef,
        /// Its ancestors are wanted as long as their view is above this.
        above: View,
    },
    /// Answers a fetch, from the tip down.
    Blocks(Vec<Block>),
    /// Answers a fetch for blocks that are pruned.
    Checkpoints {
        /// Those that the sender keeps.
        checkpoints: Vec<Checkpoint>,
        /// Over [`Statement::Checkpoints`](crate::Statement::Checkpoints).
        signature: Bytes,
    },
    /// Asks all for their vote once more, since the last context has led to no certificate.
    SignAgain {
        /// The block.
        block: BlockRef,
        /// Counted from 1 in each view.
        attempt: u8,
        /// The new context.
        context: Bytes,
    },
    /// Votes from the sender's part of the tree, to its parent. They may be fewer than a quorum.
    Aggregate(Certificate),
    /// In Wendy, to the leader: the sender is locked above the proposal's parent.
    Nack {
        /// The proposal's view.
        view: View,
        /// The highest that the sender knows.
        certificate: Certificate,
    },
    /// Answers a NACK: a quorum entered the view without that lock, so its block did not commit.
    NoCommit {
        /// The view.
        view: View,
        /// In rising order of their signers.
        claims: Vec<Claim>,
        /// The sum of their shares.
        signature: Bytes,
    },
}

/// From a client to a replica.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientMessage {
    /// A request.
    Request(Request),
    /// A request that is overdue. A replica that has executed it replies once more.
    Reminder(Request),
}

/// Where in the history a request was executed. Honest replicas give the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome(pub u64);

impl Outcome {
    /// The answer to a reminder: executed, at a place that may have been pruned.
    pub const EARLIER: Self = Self(0);
}

/// From a replica to a client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    /// The request's.
    pub sequence: u64,
    /// The fingerprint of the chain up to the request's block.
    pub outcome: Outcome,
    /// The request's if blocks carry hashes, or else empty.
    pub payload: Bytes,
}

/// From a leader to a client: asks for the payload of a request that was only announced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Want {
    /// The request's.
    pub sequence: u64,
}
