//! The committed chain, pruned behind checkpoints.

use std::collections::VecDeque;

use crate::{Block, BlockRef, Checkpoint, Request};

/// With several, replicas that commit more while they are asked still have one in common.
pub(super) const KEPT_CHECKPOINTS: usize = 4;

#[derive(Debug)]
pub(super) struct Ledger {
    head: Checkpoint,
    /// Oldest first, and never empty.
    checkpoints: Vec<Checkpoint>,
    /// The blocks after the oldest checkpoint.
    blocks: VecDeque<Block>,
    interval: usize,
}

impl Ledger {
    pub fn new(start: Checkpoint, interval: usize) -> Self {
        Self {
            checkpoints: vec![start.clone()],
            head: start,
            blocks: VecDeque::new(),
            interval,
        }
    }

    pub fn head(&self) -> &Checkpoint {
        &self.head
    }

    pub fn checkpoints(&self) -> &[Checkpoint] {
        &self.checkpoints
    }

    pub fn get(&self, block: BlockRef) -> Option<&Block> {
        let index = self.blocks.binary_search_by_key(&block, Block::reference);
        self.blocks.get(index.ok()?)
    }

    /// Commits `block`, and returns the requests to execute.
    pub fn append(&mut self, block: Block) -> Vec<Request> {
        assert_eq!(block.parent(), self.head.block, "the chain has no gaps");
        let requests = block.requests().unwrap_or_default();
        let fresh = self.head.advance(block.reference(), requests);
        self.blocks.push_back(block);
        if self.head.height % self.interval as u64 == 0 {
            self.checkpoints.push(self.head.clone());
        }
        if self.checkpoints.len() > KEPT_CHECKPOINTS {
            self.checkpoints.remove(0);
            self.blocks.drain(..self.interval);
        }
        fresh
    }
}
