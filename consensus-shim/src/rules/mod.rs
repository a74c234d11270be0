//! Consensus rules: when to vote, what to lock, when to commit, and how a new leader starts.
//!
//! Everything else is the [`Replica`](crate::Replica)'s business, whatever the rules. It verifies
//! every signature, votes at most once in a view, in rising views, and never in a view that it
//! has given up on, and shows the rules only blocks whose ancestors and requests it has.

mod hotstuff;
mod jolteon;
mod wendy;

pub use hotstuff::HotStuff;
pub use jolteon::Jolteon;
use profiles::named_enum;
pub use wendy::Wendy;

use crate::{Block, BlockRef, BlockTree, View};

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

impl Consensus {
    /// This protocol's rules, as at genesis.
    pub fn rules(self) -> Box<dyn Rules> {
        match self {
            Self::HotStuff => Box::new(HotStuff::default()),
            Self::Jolteon => Box::new(Jolteon),
            Self::Wendy => Box::new(Wendy::default()),
        }
    }
}

/// A new leader extends the highest certificate that a quorum reports. This is how it shows that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// It does not.
    Nothing,
    /// With its first proposal, by a quorum's timeouts.
    TimeoutCertificate,
    /// To a replica that asks, by the sum of a quorum's shares.
    NoCommitProof,
}

/// One replica's rules, with what they remember.
pub trait Rules: Send {
    /// Whether a vote for `block`, whose parent is certified, is safe. If the leader has shown
    /// evidence, `reported` is the highest certified view of a quorum, each of which has cast its
    /// last vote that can count before the block's view.
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool;

    /// Learns that `block` is certified, and gives the block that this commits, if any.
    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef>;

    /// What a new leader shows.
    fn evidence(&self) -> Evidence;
}
