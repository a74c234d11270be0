//! Consensus rules: when to vote, what to lock, when to commit, and how a new leader starts.
//!
//! Everything else is the [`Replica`](crate::Replica)'s business, whatever the rules. It verifies
//! every signature, votes at most once in a view, in rising views, and never in a view that it
//! has given up on, and shows the rules only blocks whose ancestors and requests it has.

mod hotstuff;

pub use hotstuff::HotStuff;
use profiles::named_enum;

use crate::{Block, BlockRef, BlockTree, Committee, View};

named_enum! {
    /// The protocols.
    pub enum Consensus("consensus protocol") {
        /// Chained three-phase HotStuff.
        HotStuff = "hotstuff",
    }
}

impl Consensus {
    /// This protocol's rules, as at genesis.
    pub fn rules(self) -> Box<dyn Rules> {
        match self {
            Self::HotStuff => Box::new(HotStuff::default()),
        }
    }
}

/// One replica's rules, with what they remember.
pub trait Rules: Send {
    /// Whether a vote for `block`, whose parent is certified, is safe.
    fn may_vote(&self, block: &Block) -> bool;

    /// Learns that `block` is certified, and gives the block that this commits, if any.
    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef>;

    /// After a view change, the lowest view that the leader's first block may extend, or `None`
    /// while it must wait. `reported` has the highest certified view of each who has told it.
    fn opening(&self, committee: &Committee, reported: &[View]) -> Option<View>;
}
