//! Fetches missing blocks and requests, or a checkpoint where the blocks are pruned.
//!
//! One fetch is under way at a time. It goes to the block's proposer first, stays with whoever
//! answers, and moves on to the next replica otherwise. Checkpoints are asked of all at once, since
//! those of replicas that were asked in turn may have moved on too far to match.

use std::time::{Duration, Instant};

use super::{
    Handled, Replica,
    latest::Latest,
    ledger::{KEPT_CHECKPOINTS, Ledger},
    require,
    waiting::Gap,
};
use crate::{Block, BlockRef, Checkpoint, Committee, Message, ReplicaId, Statement, View, wire};

/// What is missing is mostly on its way, having been overtaken.
const GRACE: Duration = Duration::from_millis(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// An answer takes no further block once it would pass this size.
const ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Plan {
    at: Instant,
    peer: ReplicaId,
    retry: Duration,
    asks_all: bool,
}

#[derive(Debug)]
pub(super) struct CatchUp {
    next_fetch: Option<Plan>,
    /// Each replica's checkpoints, under the view of the newest.
    reports: Latest<Vec<Checkpoint>>,
}

impl CatchUp {
    pub fn new(committee: &Committee) -> Self {
        Self {
            next_fetch: None,
            reports: Latest::new(committee),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_fetch.as_ref().map(|plan| plan.at)
    }

    pub fn on_progress(&mut self) {
        self.next_fetch = None;
    }

    fn plan(&mut self, peer: ReplicaId, at: Instant) {
        self.next_fetch = Some(Plan {
            at,
            peer,
            retry: FIRST_RETRY,
            asks_all: false,
        });
    }

    /// Asks everyone, at once unless that is under way.
    fn ask_all(&mut self, now: Instant) {
        if let Some(plan) = self.next_fetch.as_mut().filter(|plan| !plan.asks_all) {
            (plan.at, plan.asks_all) = (now, true);
        }
    }

    /// The highest checkpoint that `witnesses` replicas report.
    fn agreed(&self, witnesses: usize) -> Option<&Checkpoint> {
        let reports = || self.reports.iter().map(|(_, _, checkpoints)| checkpoints);
        let is_agreed =
            |one: &&Checkpoint| reports().filter(|r| r.contains(one)).count() >= witnesses;
        reports()
            .flatten()
            .filter(is_agreed)
            .max_by_key(|one| one.height)
    }
}

impl Replica {
    fn gap(&self) -> Option<Gap> {
        self.waiting
            .gap(self.highest.block, &self.tree)
            .or_else(|| {
                let proposal = self.waiting.of_view(self.pacemaker.view())?;
                self.waiting.gap(proposal.reference(), &self.tree)
            })
    }

    pub(super) fn fetch_what_is_missing(&mut self, now: Instant) {
        let committee = self.settings.committee;
        let Some(Gap { tip, above }) = self.gap() else {
            return self.catch_up.on_progress();
        };
        let Some(plan) = &mut self.catch_up.next_fetch else {
            return self.catch_up.plan(committee.leader(tip.view), now + GRACE);
        };
        if plan.at <= now {
            let peer = match plan.peer {
                peer if peer == self.id => committee.successor(peer),
                peer => peer,
            };
            *plan = Plan {
                at: now + plan.retry,
                peer: committee.successor(peer),
                retry: LAST_RETRY.min(2 * plan.retry),
                ..*plan
            };
            match plan.asks_all {
                true => self.broadcast(&Message::Fetch { tip, above }),
                false => self.send(peer, &Message::Fetch { tip, above }),
            }
        }
    }

    pub(super) fn on_fetch(&mut self, from: ReplicaId, tip: BlockRef, above: View) -> Handled {
        require(above < tip.view)?;
        let answer = if above < self.ledger.floor().view {
            let checkpoints = self.ledger.checkpoints().to_vec();
            let statement = Statement::Checkpoints(wire::digest_of(&checkpoints));
            let signature = self.scheme.sign(&statement);
            Message::Checkpoints {
                checkpoints,
                signature,
            }
        } else {
            match self.blocks_down_from(tip, above) {
                // Perhaps a fork that lost, in which case this shows the way.
                blocks if blocks.is_empty() => Message::Certificate(self.highest.clone()),
                blocks => Message::Blocks(blocks),
            }
        };
        self.send(from, &answer);
        Ok(())
    }

    fn blocks_down_from(&self, tip: BlockRef, above: View) -> Vec<Block> {
        let find = |block| self.tree.get(block).or_else(|| self.ledger.get(block));
        let request_bytes = wire::REQUEST_HEADER_BYTES + self.settings.payload;
        let count = (ANSWER_BYTES / (self.settings.batch * request_bytes)).max(1);
        let chain = std::iter::successors(find(tip), |block| find(block.parent()));
        let wanted = chain.take_while(|block| block.view() > above);
        wanted.take(count).cloned().collect()
    }

    /// A block counts only if its hash is one that a certificate or a signed proposal leads to.
    pub(super) fn on_blocks(
        &mut self,
        from: ReplicaId,
        blocks: Vec<Block>,
        now: Instant,
    ) -> Handled {
        require(blocks.iter().all(|block| block.requests().is_some()))?;
        let fetched_before = self.tallies.blocks_fetched;
        for block in blocks {
            let reference = block.reference();
            let is_new_tip = reference == self.highest.block && !self.waiting.contains(reference);
            let is_needed =
                reference.view > self.tree.root().view && !self.tree.contains(reference);
            if is_needed && (is_new_tip || self.waiting.lacks(reference)) {
                self.waiting.insert(block);
                self.tallies.blocks_fetched += 1;
            }
        }
        if self.tallies.blocks_fetched > fetched_before {
            self.connect_waiting_blocks(now);
            self.catch_up.plan(from, now);
        }
        Ok(())
    }

    pub(super) fn on_checkpoints(
        &mut self,
        from: ReplicaId,
        checkpoints: Vec<Checkpoint>,
        signature: &[u8],
        now: Instant,
    ) -> Handled {
        require((1..=KEPT_CHECKPOINTS).contains(&checkpoints.len()))?;
        let (committee, newest) = (
            self.settings.committee,
            checkpoints[checkpoints.len() - 1].block,
        );
        if newest.view <= self.tree.root().view || !self.catch_up.reports.is_news(from, newest.view)
        {
            return Ok(());
        }
        self.verify(
            from,
            Statement::Checkpoints(wire::digest_of(&checkpoints)),
            signature,
        )?;
        self.catch_up.reports.record(from, newest.view, checkpoints);
        let agreed = self.catch_up.agreed(committee.faults() + 1);
        match agreed.filter(|agreed| agreed.height > self.ledger.state().height) {
            Some(agreed) => {
                self.adopt(agreed.clone(), now);
                self.catch_up.plan(from, now);
            }
            None => self.catch_up.ask_all(now),
        }
        Ok(())
    }

    fn adopt(&mut self, checkpoint: Checkpoint, now: Instant) {
        self.tallies.checkpoints_adopted += 1;
        self.pool
            .retain(|request| checkpoint.would_execute(request));
        self.announcements.on_checkpoint(&checkpoint);
        self.tree.advance_to(checkpoint.block);
        self.waiting.prune(checkpoint.block);
        self.pacemaker.on_certified(checkpoint.block.view);
        self.ledger = Ledger::new(checkpoint, self.settings.checkpoint_interval());
        self.report_commit();
        self.connect_waiting_blocks(now);
    }
}
