//! Blocks that came before their parent or their requests.

use std::collections::BTreeMap;

use super::{BlockTree, pool::Pool};
use crate::{Block, BlockRef, View};

/// The most blocks that one fetch for missing requests spans.
const FETCH_SPAN: usize = 64;

/// What to fetch: `tip`, and its ancestors in views `above` that one.
pub(super) struct Gap {
    pub tip: BlockRef,
    pub above: View,
}

/// Every block here has a certified parent.
#[derive(Debug, Default)]
pub(super) struct WaitingBlocks(BTreeMap<BlockRef, Block>);

impl WaitingBlocks {
    pub fn insert(&mut self, block: Block) {
        self.0.insert(block.reference(), block);
    }

    /// Drops the oldest blocks, which can be fetched again or skipped by a checkpoint.
    pub fn trim_to(&mut self, limit: usize) {
        while self.0.len() > limit {
            self.0.pop_first();
        }
    }

    /// Drops the blocks that can no longer descend from `root`.
    pub fn prune(&mut self, root: BlockRef) {
        self.0
            .retain(|_, block| block.parent() == root || block.parent().view > root.view);
    }

    pub fn of_view(&self, view: View) -> Option<&Block> {
        self.0.values().rfind(|block| block.view() == view)
    }

    /// Whether `block` is here without its requests, or is the missing parent of one that is here.
    pub fn lacks(&self, block: BlockRef) -> bool {
        match self.0.get(&block) {
            Some(present) => present.requests().is_none(),
            None => self.0.values().any(|child| child.parent() == block),
        }
    }

    pub fn contains(&self, block: BlockRef) -> bool {
        self.0.contains_key(&block)
    }

    /// Takes the oldest block that lacks nothing any more.
    pub fn take_ready(&mut self, tree: &BlockTree, pool: &Pool) -> Option<Block> {
        let ready = self.0.values_mut().find_map(|block| {
            let ready = tree.contains(block.parent()) && block.complete(|digest| pool.get(digest));
            ready.then(|| block.reference())
        })?;
        self.0.remove(&ready)
    }

    /// The lowest thing that is missing between `tree` and `top`.
    pub fn gap(&self, top: BlockRef, tree: &BlockTree) -> Option<Gap> {
        let chain: Vec<_> =
            std::iter::successors(self.0.get(&top), |block| self.0.get(&block.parent())).collect();
        let base = chain.last().map_or(top, |lowest| lowest.parent());
        if !tree.contains(base) {
            let above = tree.root().view;
            return (base.view > above).then_some(Gap { tip: base, above });
        }
        let lowest = &chain[chain.len().saturating_sub(FETCH_SPAN)..];
        let incomplete = lowest.iter().find(|block| block.requests().is_none())?;
        Some(Gap {
            tip: incomplete.reference(),
            above: base.view,
        })
    }
}
