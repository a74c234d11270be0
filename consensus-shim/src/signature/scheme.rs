//! The traits that signature schemes implement.

use bytes::Bytes;

use crate::{BlockRef, Claim, Proof, ReplicaId, Statement, View};

/// What a vote is cast on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ballot {
    /// The block.
    pub block: BlockRef,
    /// What [`Scheme::context`] returned, if anything.
    pub context: Bytes,
}

impl Ballot {
    /// What a vote and the QC sign.
    pub fn statement(&self) -> Statement {
        Statement::Vote(self.block)
    }
}

impl From<BlockRef> for Ballot {
    fn from(block: BlockRef) -> Self {
        Self {
            block,
            context: Bytes::new(),
        }
    }
}

/// One replica's use of a scheme: its own secret key, and everyone's public ones.
///
/// The defaults are for schemes in which a vote is a signature like any other.
pub trait Scheme: Send {
    /// Signs as this replica.
    fn sign(&self, statement: &Statement) -> Bytes;

    /// Whether `signer` made `signature` over `statement`.
    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool;

    /// This replica's vote. It is empty if the context leaves it nothing to sign with.
    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        self.sign(&ballot.statement())
    }

    /// Whether `vote` is that of `signer`.
    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        self.verify(signer, &ballot.statement(), vote)
    }

    /// Combines votes, given in rising order of their signers. If one is bad, the result is
    /// `None`, or a proof that does not verify.
    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof>;

    /// Whether `proof` shows that at least `quorum` distinct replicas voted for `block`.
    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool;

    /// Aggregates verified proofs for one block that share no signer, if the scheme can.
    fn merge(&self, _proofs: &[Proof]) -> Option<Proof> {
        None
    }

    /// Whether votes need a context that the leader fixes first, such as FROST's signing package.
    fn needs_context(&self) -> bool {
        false
    }

    /// Computes the next offer, at a time when nothing waits for it.
    fn preprocess(&mut self) {}

    /// What this replica can sign with next, once: a nonce commitment, or the number of a
    /// presignature. It is sent with each vote.
    fn offer(&mut self) -> Bytes {
        Bytes::new()
    }

    /// The context for one ballot, from a quorum's offers in rising order; or whose offer is invalid.
    fn context(&self, _offers: &[(ReplicaId, Bytes)]) -> Result<Bytes, ReplicaId> {
        Ok(Bytes::new())
    }

    /// Whether `context` asks `signer` for a vote.
    fn is_asked(&self, _signer: ReplicaId, _context: &[u8]) -> bool {
        true
    }

    /// Whether it has used up all that the dealer gave it, and can never vote again.
    fn is_exhausted(&self) -> bool {
        false
    }
}

/// Wendy's aggregate signatures: all sign one view, each with the subset of its keys that encodes
/// a view difference in binary.
pub trait DifferenceScheme: Send {
    /// The smallest difference that is out of range. It stands for all larger ones too.
    fn limit(&self) -> u64;

    /// This replica's share. Two for one view, with different differences, allow forgery.
    fn share(&self, view: View, difference: u64) -> Bytes;

    /// Aggregates verified shares.
    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes>;

    /// Whether `signature` aggregates one share for each of `claims`, whose signers rise.
    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool;
}

/// All that a replica signs with.
pub struct Signer {
    /// Signs everything but Wendy's shares.
    pub scheme: Box<dyn Scheme>,
    /// Signs Wendy's shares.
    pub differences: Option<Box<dyn DifferenceScheme>>,
}
