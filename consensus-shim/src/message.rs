//! What nodes say to each other. The sender is the peer that the transport names.

use bytes::Bytes;

use crate::{Block, BlockRef, Certificate, Checkpoint, Proof, Request, View};

/// From one replica to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    /// The leader's block for a view, to all.
    Proposal {
        /// The block.
        block: Block,
        /// Certifies the block's parent.
        proof: Proof,
        /// Over [`Statement::Proposal`](crate::Statement::Proposal).
        signature: Bytes,
    },
    /// To the leader of the next view.
    Vote {
        /// The block.
        block: BlockRef,
        /// Over [`Statement::Vote`](crate::Statement::Vote).
        signature: Bytes,
    },
    /// The sender has given up on a view; to all.
    Timeout {
        /// The view.
        view: View,
        /// Over [`Statement::Timeout`](crate::Statement::Timeout).
        signature: Bytes,
    },
    /// The sender has entered a view by a view change; to that view's leader.
    NewView {
        /// The view.
        view: View,
        /// The highest that the sender knows.
        certificate: Certificate,
        /// Over [`Statement::NewView`](crate::Statement::NewView).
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
    /// The request's.
    pub payload: Bytes,
}
