//! Jolteon (Gelashvili, Kokoris-Kogias, Sonnino, Spiegelman and Xiang, 2021).
//!
//! Where it departs from the paper:
//!
//! - A view change skips to the next term, so a timeout certificate must show that the rest of the
//!   old term can get no certificate. A timeout therefore gives up on the next two views as well.
//! - A replica that enters a term sends its leader one more timeout, for all of the old term. The
//!   leader needs those only if the first ones were for views too far apart.
//! - A timeout for a later view counts too: it promises as much, and reports no less.
//! - Only the leader sends a timeout certificate, with its first proposal.

use super::{Evidence, Rules};
use crate::{Block, BlockRef, BlockTree, View};

/// The rules of Jolteon. It has no lock: timeouts carry what a lock would remember.
#[derive(Debug, Default)]
pub struct Jolteon;

impl Rules for Jolteon {
    /// Extend the view before, or a certificate as high as any in the timeout certificate.
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        let parent = block.parent().view;
        parent.next() == block.view() || reported.is_some_and(|highest| parent >= highest)
    }

    /// Two certified blocks in consecutive views commit the first.
    fn on_certified(&mut self, block: &Block, _: &BlockTree) -> Option<BlockRef> {
        Some(block.parent()).filter(|parent| parent.view.next() == block.view())
    }

    fn evidence(&self) -> Evidence {
        Evidence::TimeoutCertificate
    }
}
