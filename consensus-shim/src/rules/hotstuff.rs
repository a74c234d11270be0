//! Chained HotStuff (Yin, Malkhi, Reiter, Golan Gueta and Abraham, 2019).
//!
//! Where it departs from the paper:
//!
//! - A block's parent is always the block that its certificate is for. The paper fills skipped
//!   views with dummy blocks and asks for direct parents; here the views must be consecutive.
//! - A certificate counts as soon as it is known, not only once a block carries it. So the leader
//!   that forms it commits half a round before the others.

use super::{Evidence, Rules};
use crate::{Block, BlockRef, BlockTree, View};

/// The rules of chained three-phase HotStuff.
#[derive(Debug, Default)]
pub struct HotStuff {
    lock: BlockRef,
}

impl Rules for HotStuff {
    /// Extend the lock, or bring a certificate from a higher view. A block that extends the lock
    /// by more than one step has such a certificate.
    fn may_vote(&self, block: &Block, _: Option<View>) -> bool {
        block.parent() == self.lock || block.parent().view > self.lock.view
    }

    /// With certified blocks b ← b′ ← b″: lock b′, and commit b if their views are consecutive.
    fn on_certified(&mut self, b2: &Block, tree: &BlockTree) -> Option<BlockRef> {
        if b2.parent().view > self.lock.view {
            self.lock = b2.parent();
        }
        let b1 = tree.get(b2.parent())?;
        let b = b1.parent();
        (b.view.next() == b1.view() && b1.view().next() == b2.view()).then_some(b)
    }

    /// The third phase sees to it that a quorum's highest certificate is above every lock.
    fn evidence(&self) -> Evidence {
        Evidence::Nothing
    }
}
