//! The committed chain, pruned behind checkpoints.

use std::collections::VecDeque;

use crate::{Block, BlockRef, Checkpoint, Request};

/// Several, so that replicas that move on while they are asked still have one in common.
pub(super) const KEPT_CHECKPOINTS: usize = 4;

#[derive(Debug)]
pub(super) struct Ledger {
    state: Checkpoint,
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
            state: start,
            blocks: VecDeque::new(),
            interval,
        }
    }

    pub fn state(&self) -> &Checkpoint {
        &self.state
    }

    pub fn checkpoints(&self) -> &[Checkpoint] {
        &self.checkpoints
    }

    /// The newest block that is pruned.
    pub fn floor(&self) -> BlockRef {
        self.checkpoints[0].block
    }

    pub fn get(&self, block: BlockRef) -> Option<&Block> {
        let index = self.blocks.binary_search_by_key(&block, Block::reference);
        self.blocks.get(index.ok()?)
    }

    /// Commits `block`, and gives the requests to execute.
    pub fn append(&mut self, block: Block) -> Vec<Request> {
        assert_eq!(block.parent(), self.state.block, "the chain has no gaps");
        let requests = block.requests().unwrap_or_default();
        let fresh = self.state.advance(block.reference(), requests);
        self.blocks.push_back(block);
        if self.state.height % self.interval as u64 == 0 {
            self.checkpoints.push(self.state.clone());
        }
        if self.checkpoints.len() > KEPT_CHECKPOINTS {
            self.checkpoints.remove(0);
            self.blocks.drain(..self.interval);
        }
        fresh
    }
}
