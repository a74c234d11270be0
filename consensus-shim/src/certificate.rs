//! What replicas sign, and what a quorum's signatures add up to.

use bytes::Bytes;

use crate::{BlockRef, Digest, ReplicaId, View};

/// What a signature vouches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statement {
    /// "I propose this block."
    Proposal(BlockRef),
    /// "I vote for this block."
    Vote(BlockRef),
    /// "I have given up on the first view, and the second is my highest certified one." Only
    /// Jolteon tells that; the others put view 0.
    Timeout(View, View),
    /// "I have entered this view, and know of no higher certified block than this."
    NewView(View, BlockRef),
    /// "I have entered this view", in Wendy, where the choice of keys says the rest.
    Entered(View),
    /// "The checkpoints with this hash are mine."
    Checkpoints(Digest),
}

impl Statement {
    /// The hash that is signed. It covers the kind, so no signature serves as another kind.
    pub fn digest(&self) -> Digest {
        let (kind, view, block) = match *self {
            Self::Proposal(block) => ("proposal", block.view, block),
            Self::Vote(block) => ("vote", block.view, block),
            Self::Timeout(view, certified) => (
                "timeout",
                view,
                BlockRef {
                    view: certified,
                    ..BlockRef::GENESIS
                },
            ),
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

/// Who has signed a proof.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Roll {
    /// It does not tell: its signature is the committee's, which takes a quorum to make.
    #[default]
    Untold,
    /// These.
    Signers(Bitmap),
    /// All but these.
    Absent(Bitmap),
}

impl Roll {
    /// The signers in rising order, if it tells them, and names none beyond so many `replicas`.
    pub fn signers(&self, replicas: usize) -> Option<Vec<ReplicaId>> {
        let bitmap = self
            .bitmap()
            .filter(|bitmap| bitmap.0.len() <= replicas.div_ceil(8))?;
        let named: Vec<_> = bitmap.iter().collect();
        named
            .last()
            .is_none_or(|last| last.index() < replicas)
            .then_some(())?;
        let everyone = (0..replicas as u16).map(ReplicaId);
        Some(match self {
            Self::Absent(_) => everyone
                .filter(|id| named.binary_search(id).is_err())
                .collect(),
            _ => named,
        })
    }

    fn bitmap(&self) -> Option<&Bitmap> {
        match self {
            Self::Untold => None,
            Self::Signers(bitmap) | Self::Absent(bitmap) => Some(bitmap),
        }
    }
}

/// Votes, combined by a signature scheme.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Proof {
    /// Who voted.
    pub roll: Roll,
    /// Opaque to all but the scheme.
    pub signatures: Bytes,
}

impl Proof {
    /// The size of the signatures and the signer set.
    pub fn bytes(&self) -> usize {
        self.roll.bitmap().map_or(0, |bitmap| bitmap.0.len()) + self.signatures.len()
    }

    pub(crate) fn of_committee(signature: Bytes) -> Self {
        Self {
            roll: Roll::Untold,
            signatures: signature,
        }
    }

    pub(crate) fn committee_signature(&self) -> Option<&[u8]> {
        (self.roll == Roll::Untold).then_some(&self.signatures)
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

/// One replica's part in Jolteon's timeout certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignedTimeout {
    /// Who.
    pub signer: ReplicaId,
    /// The view that it has given up on, with all before.
    pub view: View,
    /// Its highest certified view at that time.
    pub certified: View,
    /// Over [`Statement::Timeout`].
    pub signature: Bytes,
}

/// One replica's part in Wendy's no-commit proof.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    /// Who.
    pub signer: ReplicaId,
    /// How far its highest certified view was below the view that it entered. For all that are
    /// out of range, this is the least such difference.
    pub difference: u64,
}
