//! The trait for a protocol's voting rule and commit rule.

use super::block_tree::BlockTree;
use crate::{Block, BlockRef, View};

/// How a new leader shows that it extends the highest QC that a quorum reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// It does not, as in HotStuff.
    Nothing,
    /// By a quorum's timeouts in its first proposal, as in Jolteon.
    TimeoutCertificate,
    /// By the aggregate of a quorum's shares, to a replica that asks, as in Wendy.
    NoCommitProof,
}

/// One replica's voting rule and commit rule, with the lock that they keep.
///
/// Whatever the rules, the [`Replica`](crate::Replica) verifies every signature, votes at most once
/// in a view, in rising views, and never in a view that it has timed out of. It shows the rules
/// only blocks whose ancestors and requests it has.
pub trait Rules: Send {
    /// The voting rule (HotStuff's safeNode): whether a vote for `block`, whose parent has a QC, is
    /// safe. If the leader has shown [`Evidence`], `reported` is the view of the highest QC of a
    /// quorum, each member of which has cast its last vote that can count before the block's view.
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool;

    /// Why [`Self::may_vote`] is false, for the log.
    fn explain_refusal(&self, _block: &Block, _reported: Option<View>) -> String {
        "the voting rule does not allow it".into()
    }

    /// The commit rule: learns that `block` has a QC, and returns the block that this commits.
    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef>;

    /// What a new leader shows.
    fn evidence(&self) -> Evidence;
}
