//! What replicas sign, and what a quorum's signatures add up to.

use bytes::Bytes;

use crate::{BlockRef, Digest, ReplicaId, View};

/// What a signature vouches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statement {
    /// "I propose this block."
    Proposal(BlockRef),
    /// "I vote for this block."
    Vote(BlockRef),
    /// "I have given up on this view."
    Timeout(View),
    /// "I have entered this view, and know of no higher certified block than this."
    NewView(View, BlockRef),
    /// "The checkpoints with this hash are mine."
    Checkpoints(Digest),
}

impl Statement {
    /// The hash that is signed. It covers the kind, so no signature serves as another kind.
    pub fn digest(&self) -> Digest {
        let (kind, view, block) = match *self {
            Self::Proposal(block) => ("proposal", block.view, block),
            Self::Vote(block) => ("vote", block.view, block),
            Self::Timeout(view) => ("timeout", view, BlockRef::GENESIS),
            Self::NewView(view, block) => ("new-view", view, block),
            Self::Checkpoints(id) => ("checkpoints", View(0), BlockRef { view: View(0), id }),
        };
        let views = [view.0.to_be_bytes(), block.view.0.to_be_bytes()];
        Digest::of([views.as_flattened(), &block.id.0, kind.as_bytes()])
    }
}

/// A set of replicas as a bitmap: `r0` is the lowest bit of the first byte.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signers(pub Bytes);

impl Signers {
    /// The members, in rising order. A bitmap cannot name one twice.
    pub fn iter(&self) -> impl Iterator<Item = ReplicaId> {
        let is_set = |id: &u16| {
            let byte = self.0[usize::from(id / 8)];
            byte >> (id % 8) & 1 == 1
        };
        let ids = (0..=u16::MAX).take(8 * self.0.len());
        ids.filter(is_set).map(ReplicaId)
    }
}

impl FromIterator<ReplicaId> for Signers {
    fn from_iter<I: IntoIterator<Item = ReplicaId>>(members: I) -> Self {
        let mut bitmap = Vec::new();
        for index in members.into_iter().map(ReplicaId::index) {
            bitmap.resize(bitmap.len().max(index / 8 + 1), 0);
            bitmap[index / 8] |= 1 << (index % 8);
        }
        Self(bitmap.into())
    }
}

/// Votes, combined by a signature scheme.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Proof {
    /// Who voted.
    pub signers: Signers,
    /// Opaque to all but the scheme.
    pub signatures: Bytes,
}

impl Proof {
    /// The size of the signatures and the signer set.
    pub fn bytes(&self) -> usize {
        self.signers.0.len() + self.signatures.len()
    }
}

/// Shows that a quorum voted for a block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificate {
    /// The block.
    pub block: BlockRef,
    /// The votes.
    pub proof: Proof,
}

impl Certificate {
    /// The genesis block's, which needs no votes.
    pub fn genesis() -> Self {
        Self {
            block: BlockRef::GENESIS,
            proof: Proof::default(),
        }
    }
}
