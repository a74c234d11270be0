//! What a leader does: collect the votes of the view before its own, and propose.

use std::time::Instant;

use bytes::Bytes;

use super::{Handled, Replica, latest::Latest, require};
use crate::{
    Block, BlockContents, BlockRef, Certificate, Committee, Digest, Message, ReplicaId, Statement,
    View,
};

#[derive(Debug)]
pub(super) struct Leader {
    /// The block and the signature of each replica's last vote.
    pub votes: Latest<(Digest, Bytes)>,
    /// The highest certified view that each replica reported after a view change.
    pub new_views: Latest<View>,
    /// When to propose a batch that is not full.
    pub batch_deadline: Option<Instant>,
    /// The view of the certificate that last committed requests. The others commit them only
    /// once a proposal shows them that certificate.
    pub news_in: View,
    proposed: View,
}

impl Leader {
    pub fn new(committee: &Committee) -> Self {
        Self {
            votes: Latest::new(committee),
            new_views: Latest::new(committee),
            batch_deadline: None,
            news_in: View::MAX,
            proposed: View(0),
        }
    }
}

impl Replica {
    pub(super) fn on_vote(
        &mut self,
        from: ReplicaId,
        block: BlockRef,
        signature: Bytes,
        now: Instant,
    ) -> Handled {
        require(self.settings.committee.leader(block.view.next()) == self.id)?;
        if block.view > self.highest.block.view && self.leader.votes.is_news(from, block.view) {
            self.verify(from, Statement::Vote(block), &signature)?;
            self.collect_vote(from, block, signature, now);
        }
        Ok(())
    }

    pub(super) fn collect_vote(
        &mut self,
        from: ReplicaId,
        block: BlockRef,
        signature: Bytes,
        now: Instant,
    ) {
        self.leader
            .votes
            .record(from, block.view, (block.id, signature));
        let votes = || (self.leader.votes.about(block.view)).filter(|(_, vote)| vote.0 == block.id);
        if votes().count() >= self.settings.committee.quorum() {
            let votes: Vec<_> = votes()
                .map(|(voter, vote)| (voter, vote.1.clone()))
                .collect();
            let proof = self.scheme.combine(&votes);
            self.on_certificate(Certificate { block, proof }, now);
        }
    }

    /// Proposes if it is this replica's turn and the time has come, and says whether it did.
    pub(super) fn propose(&mut self, now: Instant) -> bool {
        let deadline = self.leader.batch_deadline.take();
        if !self.has_cause_to_propose() {
            return false;
        }
        let deadline = deadline.unwrap_or(now + self.settings.batch_wait);
        if now < deadline && self.is_worth_waiting() {
            self.leader.batch_deadline = Some(deadline);
            return false;
        }

        let (view, parent) = (self.pacemaker.view(), self.highest.block);
        let digests = self
            .pool
            .batch(self.settings.batch, self.tree.chain(parent));
        let hashes = Block::of_digests(view, parent, digests);
        let mut block = hashes.clone();
        block.complete(|digest| self.pool.get(digest));
        self.broadcast(&Message::Proposal {
            signature: self.scheme.sign(&Statement::Proposal(block.reference())),
            proof: self.highest.proof.clone(),
            block: match self.settings.blocks {
                BlockContents::Hashes => hashes,
                BlockContents::Payloads => block.clone(),
            },
        });
        self.leader.proposed = view;
        self.tallies.proposals += 1;
        self.connect(block, now);
        true
    }

    fn has_cause_to_propose(&self) -> bool {
        let (view, parent) = (self.pacemaker.view(), self.highest.block);
        let follows_view_change = parent.view.next() < view;
        self.settings.committee.leader(view) == self.id
            && self.leader.proposed < view
            && self.tree.contains(parent)
            && self.may_extend_highest()
            && (self.has_work() || self.leader.news_in == parent.view || follows_view_change)
    }

    pub(super) fn may_extend_highest(&self) -> bool {
        let (view, certified) = (self.pacemaker.view(), self.highest.block.view);
        if certified.next() == view {
            return true;
        }
        let reported: Vec<_> = self.leader.new_views.about(view).map(|(_, v)| *v).collect();
        let opening = self.rules.opening(&self.settings.committee, &reported);
        opening.is_some_and(|lowest| certified >= lowest)
    }

    /// Not if the batch is full, nor while empty blocks flush the pipeline and nothing new comes.
    fn is_worth_waiting(&self) -> bool {
        let chain = || self.tree.chain(self.highest.block);
        let proposed: usize = chain().map(|block| block.digests().len()).sum();
        let unproposed = self.pool.len().saturating_sub(proposed);
        let is_flushing = chain()
            .next()
            .is_some_and(|parent| parent.digests().is_empty());
        unproposed < self.settings.batch && !(is_flushing && unproposed == 0)
    }
}
