//! Wendy (Giridharan, Howard, Abraham, Crooks and Tomescu, 2021).
//!
//! Where it departs from the paper's text:
//!
//! - A certificate bears the view of its votes, and is for the proposal's parent.
//! - A commit needs parent and child in consecutive views, as in §V-E and unlike §V-B.
//! - A proof unlocks only if the proposal's certificate is as high as every view that it reports.
//!   Without that, as in §V-D, a leader could fork below a block that has committed.
//! - A proof permits one vote, and the lock stays. The next certificate is above it anyway.
//! - A share that is out of range counts as the highest view that it could stand for. A leader
//!   that has only such shares first waits a quarter of the view timeout, with its back-off, for
//!   the others.
//! - Timeouts are broadcast, as in the other protocols here, to keep the replicas in one view.
//!   So only what the new leader receives and shows is linear, and not the whole view change.

use super::{Evidence, Rules};
use crate::{Block, BlockRef, BlockTree, View};

/// The rules of Wendy.
#[derive(Debug, Default)]
pub struct Wendy {
    lock: BlockRef,
}

impl Rules for Wendy {
    /// Extend the lock or a higher certificate; or else show that no quorum had the lock.
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        let parent = block.parent();
        let unlocks = |highest: View| highest < self.lock.view && parent.view >= highest;
        parent == self.lock || parent.view > self.lock.view || reported.is_some_and(unlocks)
    }

    /// Lock a certified block, and commit its parent if their views are consecutive.
    fn on_certified(&mut self, block: &Block, _: &BlockTree) -> Option<BlockRef> {
        self.lock = self.lock.max(block.reference());
        Some(block.parent()).filter(|parent| parent.view.next() == block.view())
    }

    fn evidence(&self) -> Evidence {
        Evidence::NoCommitProof
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_unlocks_only_if_the_proposal_extends_all_that_it_reports() {
        let at = |view| BlockRef {
            view: View(view),
            ..BlockRef::GENESIS
        };
        let (wendy, block) = (
            Wendy { lock: at(7) },
            Block::new(View(9), at(4), Vec::new()),
        );
        let verdicts = [3, 4, 5, 7].map(|reported| wendy.may_vote(&block, Some(View(reported))));
        assert_eq!(verdicts, [true, true, false, false]);
    }
}
