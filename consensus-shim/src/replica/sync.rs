//! Block synchronization: fetches missing blocks and requests, or a checkpoint if they are pruned.
//!
//! One fetch is in flight at a time. It goes to the block's proposer first, stays with a replica that
//! answers, and otherwise moves on to the next. Checkpoints are requested from all at once, since
//! replicas that are asked one after the other may have moved on too far for theirs to match.

use std::{
    collections::BTreeMap,
    iter::successors,
    time::{Duration, Instant},
};

use tracing::debug;

use super::{
    latest::Latest,
    ledger::{KEPT_CHECKPOINTS, Ledger},
    state::{Checked, State, require},
};
use crate::{
    Block, BlockRef, Checkpoint, Checkpoints, Committee, Message, ReplicaId, Statement, View, wire,
};

/// A missing block has usually just been overtaken, and arrives within this time.
const FETCH_DELAY: Duration = Duration::from_millis(10);
const MIN_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(1);
/// An answer takes no further block once it would pass this size.
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_FETCH_BLOCKS: usize = 64;

struct NextFetch {
    at: Instant,
    peer: ReplicaId,
    retry: Duration,
    is_broadcast: bool,
}

pub(super) struct Synchronizer {
    /// Blocks that came before their parent or their requests. The parent of each has a QC.
    pending: BTreeMap<BlockRef, Block>,
    next_fetch: Option<NextFetch>,
    /// Each replica's checkpoints, under the view of the newest.
    reports: Latest<Vec<Checkpoint>>,
}

impl Synchronizer {
    pub fn new(committee: &Committee) -> Self {
        Self {
            pending: BTreeMap::new(),
            next_fetch: None,
            reports: Latest::new(committee),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_fetch.as_ref().map(|fetch| fetch.at)
    }

    /// Holds a proposed block until its ancestors and requests are at hand.
    pub fn hold(&mut self, state: &State, block: Block) {
        // More blocks than the peers keep, so a checkpoint covers those that are dropped here.
        let limit = (KEPT_CHECKPOINTS + 2) * state.settings.checkpoint_interval() + 8;
        while self.pending.len() > limit {
            self.pending.pop_first();
        }
        self.pending.insert(block.reference(), block);
    }

    pub fn pending_in_view(&self, view: View) -> Option<BlockRef> {
        self.pending.keys().copied().rfind(|it| it.view == view)
    }

    /// Takes the oldest block that has its parent and its requests.
    pub fn take_ready(&mut self, state: &State) -> Option<Block> {
        let ready = self.pending.iter_mut().find_map(|(reference, block)| {
            let is_ready = state.tree.contains(block.parent())
                && block.complete(|digest| state.mempool.requests.get(digest));
            is_ready.then_some(*reference)
        })?;
        self.next_fetch = None;
        self.pending.remove(&ready)
    }

    /// Drops the blocks that can no longer descend from `root`.
    pub fn prune(&mut self, root: BlockRef) {
        self.pending
            .retain(|_, block| block.parent() == root || block.parent().view > root.view);
    }

    /// The lowest blocks up to `top` that are missing or lack their requests, as a fetch names them.
    pub fn gap(&self, state: &State, top: BlockRef) -> Option<(BlockRef, View)> {
        let parent = |block: &&Block| self.pending.get(&block.parent());
        let chain: Vec<_> = successors(self.pending.get(&top), parent).collect();
        let base = chain.last().map_or(top, |lowest| lowest.parent());
        if !state.tree.contains(base) {
            let above = state.tree.root().view;
            return (base.view > above).then_some((base, above));
        }
        let lowest = &chain[chain.len().saturating_sub(MAX_FETCH_BLOCKS)..];
        let incomplete = lowest.iter().find(|block| block.requests().is_none())?;
        Some((incomplete.reference(), base.view))
    }

    pub fn schedule_fetch(&mut self, peer: ReplicaId, at: Instant) {
        self.next_fetch = Some(NextFetch {
            at,
            peer,
            retry: MIN_RETRY,
            is_broadcast: false,
        });
    }

    pub fn fetch_missing(&mut self, state: &mut State, now: Instant) {
        let below_proposal = || self.gap(state, self.pending_in_view(state.view())?);
        let gap = self.gap(state, state.high_qc.block).or_else(below_proposal);
        let Some((tip, above)) = gap else {
            self.next_fetch = None;
            return;
        };
        let Some(fetch) = &mut self.next_fetch else {
            return self.schedule_fetch(state.committee.leader(tip.view), now + FETCH_DELAY);
        };
        if now < fetch.at {
            return;
        }
        if fetch.peer == state.id {
            fetch.peer = state.committee.successor(state.id);
        }
        if fetch.is_broadcast {
            debug!(tip = tip.view.0, "asked all replicas for checkpoints");
            state.broadcast(&Message::Fetch { tip, above });
        } else {
            debug!(tip = tip.view.0, peer = %fetch.peer, "asked for missing blocks");
            state.send(fetch.peer, &Message::Fetch { tip, above });
        }
        fetch.at = now + fetch.retry;
        fetch.peer = state.committee.successor(fetch.peer);
        fetch.retry = MAX_RETRY.min(2 * fetch.retry);
    }

    /// Keeps the blocks whose hashes a QC or a signed proposal leads to. Returns whether any did.
    pub fn on_receive_blocks(&mut self, state: &mut State, blocks: Vec<Block>) -> Checked<bool> {
        let are_complete = blocks.iter().all(|block| block.requests().is_some());
        require(are_complete, "a fetched block lacks its requests")?;
        let fetched_before = state.tallies.blocks_fetched;
        for block in blocks {
            let reference = block.reference();
            let is_new = reference.view > state.tree.root().view && !state.tree.contains(reference);
            let is_parent = || self.pending.values().any(|it| it.parent() == reference);
            let is_needed = match self.pending.get(&reference) {
                Some(held) => held.requests().is_none(),
                None => reference == state.high_qc.block || is_parent(),
            };
            if is_new && is_needed {
                self.pending.insert(reference, block);
                state.tallies.blocks_fetched += 1;
            }
        }
        Ok(state.tallies.blocks_fetched > fetched_before)
    }

    /// Adopts the highest checkpoint that f + 1 replicas report. Returns whether it did.
    pub fn on_receive_checkpoints(
        &mut self,
        state: &mut State,
        from: ReplicaId,
        report: Checkpoints,
        now: Instant,
    ) -> Checked<bool> {
        let checkpoints = report.checkpoints;
        let is_plausible = (1..=KEPT_CHECKPOINTS).contains(&checkpoints.len());
        require(is_plausible, "it has no checkpoints, or too many")?;
        let newest = checkpoints[checkpoints.len() - 1].block.view;
        if newest <= state.tree.root().view || !self.reports.is_newer(from, newest) {
            return Ok(false);
        }
        let statement = Statement::Checkpoints(wire::digest_of(&checkpoints));
        state.verify(from, statement, &report.signature)?;
        self.reports.record(from, newest, checkpoints);
        let agreed = self.highest_reported_by(state.committee.faults() + 1);
        if let Some(agreed) = agreed.filter(|it| it.height > state.ledger.head().height) {
            self.adopt(state, agreed.clone());
            return Ok(true);
        }
        if let Some(fetch) = self.next_fetch.as_mut().filter(|it| !it.is_broadcast) {
            fetch.at = now;
            fetch.is_broadcast = true;
        }
        Ok(false)
    }

    fn highest_reported_by(&self, count: usize) -> Option<&Checkpoint> {
        let reports = || self.reports.iter().map(|(_, _, checkpoints)| checkpoints);
        let reporters = |checkpoint| reports().filter(|it| it.contains(checkpoint)).count();
        let agreed = reports().flatten().filter(|it| reporters(it) >= count);
        agreed.max_by_key(|checkpoint| checkpoint.height)
    }

    fn adopt(&mut self, state: &mut State, checkpoint: Checkpoint) {
        debug!(height = checkpoint.height, "adopted a checkpoint");
        state.tallies.checkpoints_adopted += 1;
        state.mempool.on_checkpoint(&checkpoint);
        state.tree.advance_to(checkpoint.block);
        self.prune(checkpoint.block);
        state.pacemaker.on_qc(checkpoint.block.view);
        state.ledger = Ledger::new(checkpoint, state.settings.checkpoint_interval());
        state.report_commit();
    }
}

pub(super) fn on_receive_fetch(
    state: &mut State,
    from: ReplicaId,
    tip: BlockRef,
    above: View,
) -> Checked {
    require(above < tip.view, "it fetches an empty range")?;
    let is_pruned = above < state.ledger.checkpoints()[0].block.view;
    if is_pruned {
        let checkpoints = state.ledger.checkpoints().to_vec();
        let statement = Statement::Checkpoints(wire::digest_of(&checkpoints));
        let report = Checkpoints {
            checkpoints,
            signature: state.scheme.sign(&statement),
        };
        state.send(from, &Message::Checkpoints(report));
        return Ok(());
    }
    let find = |block| state.tree.get(block).or_else(|| state.ledger.get(block));
    let block_bytes = state.settings.batch * (wire::REQUEST_HEADER_BYTES + state.settings.payload);
    let blocks: Vec<_> = successors(find(tip), |block| find(block.parent()))
        .take_while(|block| block.view() > above)
        .take((MAX_ANSWER_BYTES / block_bytes).max(1))
        .cloned()
        .collect();
    if blocks.is_empty() {
        // The tip may be on an abandoned fork, and this leads the sender off it.
        state.send_high_qc(from);
    } else {
        state.send(from, &Message::Blocks(blocks));
    }
    Ok(())
}
