//! The blocks that may yet be committed.

use std::collections::BTreeMap;

use crate::{Block, BlockRef, View};

/// The last committed block and its known descendants, each with its requests.
#[derive(Debug)]
pub struct BlockTree {
    root: BlockRef,
    blocks: BTreeMap<BlockRef, Block>,
}

impl BlockTree {
    pub(super) fn new(root: BlockRef) -> Self {
        Self {
            root,
            blocks: BTreeMap::new(),
        }
    }

    /// The last committed block.
    pub fn root(&self) -> BlockRef {
        self.root
    }

    /// An uncommitted block.
    pub fn get(&self, block: BlockRef) -> Option<&Block> {
        self.blocks.get(&block)
    }

    /// Whether `block` is the root or descends from it.
    pub fn contains(&self, block: BlockRef) -> bool {
        block == self.root || self.blocks.contains_key(&block)
    }

    /// `tip` and its uncommitted ancestors, newest first.
    pub fn chain(&self, tip: BlockRef) -> impl Iterator<Item = &Block> {
        std::iter::successors(self.get(tip), |block| self.get(block.parent()))
    }

    pub(super) fn in_view(&self, view: View) -> Option<&Block> {
        self.blocks.values().rfind(|block| block.view() == view)
    }

    pub(super) fn insert(&mut self, block: Block) {
        assert!(self.contains(block.parent()) && block.requests().is_some());
        self.blocks.insert(block.reference(), block);
    }

    /// Makes `root` the root, and returns the blocks up to it, oldest first. Forks are dropped.
    pub(super) fn advance_to(&mut self, root: BlockRef) -> Vec<Block> {
        let mut path = Vec::new();
        while let Some(block) = self.blocks.remove(&path.last().map_or(root, Block::parent)) {
            path.push(block);
        }
        path.reverse();
        self.root = root;
        // Parents sort before their children.
        for block in std::mem::take(&mut self.blocks).into_values() {
            if self.contains(block.parent()) {
                self.insert(block);
            }
        }
        path
    }
}
