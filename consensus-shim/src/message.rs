//! The messages between nodes. A message's sender is the peer that the transport names.

use bytes::Bytes;

use crate::{Block, BlockRef, Checkpoint, Proof, QuorumCert, ReplicaId, Request, View};

/// A message from one replica to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    /// From the leader to all, directly or down the tree.
    Proposal(Proposal),
    /// To the leader of the next view.
    Vote(Vote),
    /// To all.
    Timeout(Timeout),
    /// To the leader of the new view.
    NewView(NewView),
    /// The sender's highest QC, for a replica that has shown that it is behind.
    Certificate(QuorumCert),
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
    Checkpoints(Checkpoints),
    /// In ROAST, from the coordinator to all.
    SignAgain(SignAgain),
    /// In Kauri, the votes of the sender's subtree, to its parent. They may be fewer than a quorum.
    Aggregate(QuorumCert),
    /// In Wendy, to the leader.
    Nack(Nack),
    /// In Wendy, answers a NACK.
    NoCommit(NoCommit),
}

/// The leader's block for a view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    /// The block.
    pub block: Block,
    /// The votes of the QC for the block's parent.
    pub justify: Proof,
    /// What the votes are to be signed with, if the scheme needs that and the leader has it.
    pub context: Bytes,
    /// In Jolteon, after a view change: the timeout certificate, in rising order of its signers.
    pub timeouts: Vec<SignedTimeout>,
    /// Over [`Statement::Proposal`](crate::Statement::Proposal).
    pub signature: Bytes,
}

/// A replica's answer to a proposal that it accepts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vote {
    /// The block.
    pub block: BlockRef,
    /// 0 for the proposal's context, or else the attempt of a [`SignAgain`].
    pub attempt: u8,
    /// From [`Scheme::vote`](crate::signature::Scheme::vote).
    pub signature: Bytes,
    /// From [`Scheme::offer`](crate::signature::Scheme::offer).
    pub offer: Bytes,
}

impl Vote {
    /// A vote under a scheme that needs no context.
    pub fn new(block: BlockRef, signature: Bytes) -> Self {
        Self {
            block,
            attempt: 0,
            signature,
            offer: Bytes::new(),
        }
    }
}

/// Says that the sender has timed out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timeout {
    /// The sender votes in no view up to this one.
    pub view: View,
    /// In Jolteon, the sender's highest QC.
    pub high_qc: Option<QuorumCert>,
    /// Over [`Statement::Timeout`](crate::Statement::Timeout).
    pub signature: Bytes,
}

/// One replica's timeout in Jolteon's timeout certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignedTimeout {
    /// The replica.
    pub signer: ReplicaId,
    /// It votes in no view up to this one.
    pub view: View,
    /// The view of its highest QC when it timed out.
    pub high_qc_view: View,
    /// Over [`Statement::Timeout`](crate::Statement::Timeout).
    pub signature: Bytes,
}

/// Says that the sender has entered a view by a view change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewView {
    /// The view.
    pub view: View,
    /// The sender's highest QC.
    pub high_qc: QuorumCert,
    /// Over [`Statement::NewView`](crate::Statement::NewView); in Wendy, a share.
    pub signature: Bytes,
}

/// The checkpoints that the sender keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoints {
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// Over [`Statement::Checkpoints`](crate::Statement::Checkpoints).
    pub signature: Bytes,
}

/// Asks for the votes once more, since the last context has led to no QC.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignAgain {
    /// The block.
    pub block: BlockRef,
    /// Counted from 1 in each view.
    pub attempt: u8,
    /// The new context.
    pub context: Bytes,
}

/// Says that the sender is locked above the proposal's parent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Nack {
    /// The proposal's view.
    pub view: View,
    /// The sender's highest QC, which is its lock.
    pub high_qc: QuorumCert,
}

/// Proves that a quorum entered the view without a NACK's lock, so that its block did not commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NoCommit {
    /// The view.
    pub view: View,
    /// In rising order of their signers.
    pub claims: Vec<Claim>,
    /// The aggregate of their shares.
    pub signature: Bytes,
}

/// What one replica's share in a no-commit proof says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    /// The replica.
    pub signer: ReplicaId,
    /// The view that it entered, less that of its highest QC. A difference that is out of range is
    /// given as the smallest such difference.
    pub difference: u64,
}

/// A message from a client to a replica.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientMessage {
    /// A request.
    Request(Request),
    /// A retransmitted request. A replica that has executed it replies once more.
    Reminder(Request),
}

/// Where in the history a request was executed. All honest replicas reply with the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome(pub u64);

impl Outcome {
    /// The answer to a reminder: executed, in a block that may have been pruned.
    pub const EARLIER: Self = Self(0);
}

/// Tells a client that its request was executed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    /// The request's sequence number.
    pub sequence: u64,
    /// The fingerprint of the chain up to the request's block.
    pub outcome: Outcome,
    /// The request's payload if blocks carry hashes, or else empty.
    pub payload: Bytes,
}

/// Asks a client for the payload of a request that it has only announced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Want {
    /// The request's sequence number.
    pub sequence: u64,
}
