//! What replicas sign, and quorum certificates (QCs).

use bytes::Bytes;

use crate::{BlockRef, Digest, ReplicaId, View};

/// What a signature vouches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statement {
    /// "I propose this block."
    Proposal(BlockRef),
    /// "I vote for this block."
    Vote(BlockRef),
    /// "I have timed out of the first view, and my highest QC is of the second." Only Jolteon
    /// reports a QC; the other protocols put view 0.
    Timeout(View, View),
    /// "I have entered this view, and my highest QC is for this block."
    NewView(View, BlockRef),
    /// "I have entered this view", in Wendy, where the signing keys encode the lock.
    Entered(View),
    /// "The checkpoints with this hash are mine."
    Checkpoints(Digest),
}

impl Statement {
    /// The hash that is signed. It covers the kind, so no signature serves as another kind.
    pub fn digest(&self) -> Digest {
        let view_only = |view| BlockRef {
            view,
            ..BlockRef::GENESIS
        };
        let (kind, view, block) = match *self {
            Self::Proposal(block) => ("proposal", block.view, block),
            Self::Vote(block) => ("vote", block.view, block),
            Self::Timeout(view, high_qc_view) => ("timeout", view, view_only(high_qc_view)),
            Self::Entered(view) => ("entered", view, BlockRef::GENESIS),
            Self::NewView(view, block) => ("new-view", view, block),
            Self::Checkpoints(id) => ("checkpoints", View(0), BlockRef { view: View(0), id }),
        };
        let views = [view.0.to_be_bytes(), block.view.0.to_be_bytes()];
        Digest::of([views.as_flattened(), &block.id.0, kind.as_bytes()])
    }
}

/// A set of replicas as a bitmap: `r0` is the lowest bit of the first byte.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bitmap(pub Bytes);

impl Bitmap {
    /// The members, in rising order. A bitmap cannot name one twice.
    pub fn iter(&self) -> impl Iterator<Item = ReplicaId> {
        let is_set = |id: &u16| {
            let byte = self.0[usize::from(id / 8)];
            (byte >> (id % 8)) & 1 == 1
        };
        let ids = (0..=u16::MAX).take(8 * self.0.len());
        ids.filter(is_set).map(ReplicaId)
    }
}

impl FromIterator<ReplicaId> for Bitmap {
    fn from_iter<I: IntoIterator<Item = ReplicaId>>(members: I) -> Self {
        let mut bitmap = Vec::new();
        for index in members.into_iter().map(ReplicaId::index) {
            bitmap.resize(bitmap.len().max(index / 8 + 1), 0);
            bitmap[index / 8] |= 1 << (index % 8);
        }
        Self(bitmap.into())
    }
}

/// The replicas that have signed a proof.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum SignerSet {
    /// Unnamed: the proof is a threshold signature, which takes a quorum to make.
    #[default]
    Threshold,
    /// These replicas.
    Signers(Bitmap),
    /// All replicas but these.
    Absent(Bitmap),
}

impl SignerSet {
    /// The signers in rising order. `None` if they are unnamed, or not all among so many `replicas`.
    pub fn members(&self, replicas: usize) -> Option<Vec<ReplicaId>> {
        let bitmap = self.bitmap()?;
        if bitmap.0.len() > replicas.div_ceil(8) {
            return None;
        }
        let named: Vec<_> = bitmap.iter().collect();
        if named.last().is_some_and(|last| last.index() >= replicas) {
            return None;
        }
        if let Self::Signers(_) = self {
            return Some(named);
        }
        let all = (0..replicas as u16).map(ReplicaId);
        Some(all.filter(|id| named.binary_search(id).is_err()).collect())
    }

    fn bitmap(&self) -> Option<&Bitmap> {
        match self {
            Self::Threshold => None,
            Self::Signers(bitmap) | Self::Absent(bitmap) => Some(bitmap),
        }
    }
}

/// Votes, combined by a signature scheme.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Proof {
    /// The voters.
    pub signers: SignerSet,
    /// Opaque to all but the scheme.
    pub signatures: Bytes,
}

impl Proof {
    /// The size of the signatures and the signer set.
    pub fn bytes(&self) -> usize {
        self.signers.bitmap().map_or(0, |bitmap| bitmap.0.len()) + self.signatures.len()
    }

    pub(crate) fn threshold(signature: Bytes) -> Self {
        Self {
            signers: SignerSet::Threshold,
            signatures: signature,
        }
    }

    pub(crate) fn is_threshold(&self) -> bool {
        self.signers == SignerSet::Threshold
    }
}

/// A quorum certificate (QC): the proof that n − f replicas voted for a block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuorumCert {
    /// The block.
    pub block: BlockRef,
    /// The votes.
    pub proof: Proof,
}

impl QuorumCert {
    /// The QC of the genesis block, which needs no votes.
    pub fn genesis() -> Self {
        Self {
            block: BlockRef::GENESIS,
            proof: Proof::default(),
        }
    }
}
