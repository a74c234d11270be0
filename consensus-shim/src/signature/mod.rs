//! Signature schemes: how votes are signed, and how they become a certificate.
//!
//! The curves, hashes and single signatures are their libraries'. These modules share keys out,
//! and put signatures together.

pub mod baseline;
mod bls;
mod ed25519;
mod frost;
mod keys;
mod list;
mod secp256k1;
mod shamir;
mod threshold_ecdsa;

use bytes::Bytes;
pub use keys::{InvalidKeys, KeyPlan, Keys, Roster, Signer, Variant};
use profiles::named_enum;

use crate::{BlockRef, Claim, Proof, ReplicaId, Statement, View};

named_enum! {
    /// The schemes.
    pub enum SignatureScheme("signature scheme") {
        /// ECDSA on secp256k1. A certificate is a list of signatures.
        Secp256k1 = "secp256k1",
        /// EdDSA. A certificate is a list of signatures, verified as a batch.
        Ed25519 = "ed25519",
        /// BLS multi-signatures. A certificate is their sum, and who is absent from it.
        BlsMulti = "bls-multi",
        /// BLS threshold signatures. A certificate is one signature under the committee's key.
        BlsThreshold = "bls-threshold",
        /// FROST. A certificate is one Ed25519 signature under the committee's key.
        Frost = "frost",
        /// A certificate is one ECDSA signature under the committee's key.
        ThresholdEcdsa = "threshold-ecdsa",
    }
}

impl SignatureScheme {
    /// Whether each vote uses up something that was made beforehand: see [`Scheme::offer`].
    pub fn is_preprocessed(self) -> bool {
        matches!(self, Self::Frost | Self::ThresholdEcdsa)
    }
}

/// What a vote is cast on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ballot {
    /// The block.
    pub block: BlockRef,
    /// What [`Scheme::context`] gave, if anything.
    pub context: Bytes,
}

impl Ballot {
    /// What the certificate vouches for.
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

    /// Joins verified proofs for one block that share no signer, if the scheme can.
    fn merge(&self, _proofs: &[Proof]) -> Option<Proof> {
        None
    }

    /// Whether votes need a context.
    fn needs_context(&self) -> bool {
        false
    }

    /// Gets the next offer ready, at a time when nobody waits for it.
    fn preprocess(&mut self) {}

    /// What this replica can sign with next, once. It goes with each vote.
    fn offer(&mut self) -> Bytes {
        Bytes::new()
    }

    /// The context for one ballot, from a quorum's offers in rising order; or whose offer is bad.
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

/// Wendy's aggregate signatures: all sign one view, each with keys that spell a difference.
pub trait DifferenceScheme: Send {
    /// The least difference that is out of range. It stands for all larger ones too.
    fn limit(&self) -> u64;

    /// This replica's share. Two for one view, with different differences, allow forgery.
    fn share(&self, view: View, difference: u64) -> Bytes;

    /// Joins verified shares.
    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes>;

    /// Whether `signature` joins one share for each of `claims`, whose signers rise.
    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool;
}
