//! When a leader proposes, and what.

use std::time::Instant;

use bytes::Bytes;

use super::{Replica, latest::Latest, no_commit::NoCommit};
use crate::{
    Block, BlockContents, Committee, Message, Proposal, SignedTimeout, Statement, View,
    signature::Ballot, wire::Wire,
};

#[derive(Debug)]
pub(super) struct Leader {
    /// The highest certified view that each replica reported after a view change, as it signed it.
    pub new_views: Latest<(View, Bytes)>,
    pub no_commit: Option<NoCommit>,
    /// In Jolteon: a quorum's timeouts, and the view that they lead to.
    pub timeout_certificate: Option<(View, Vec<SignedTimeout>)>,
    /// When to propose a batch that is not full.
    pub batch_deadline: Option<Instant>,
    /// When to stop waiting for the reports of more than a quorum.
    pub opening_deadline: Option<Instant>,
    /// The view of the certificate that last committed requests. The others commit them only
    /// once a proposal shows them that certificate.
    pub news_in: View,
    proposed: View,
}

impl Leader {
    pub fn new(committee: &Committee) -> Self {
        Self {
            new_views: Latest::new(committee),
            no_commit: None,
            timeout_certificate: None,
            batch_deadline: None,
            opening_deadline: None,
            news_in: View::MAX,
            proposed: View(0),
        }
    }
}

impl Replica {
    /// Proposes if it is this replica's turn and the time has come, and says whether it did.
    pub(super) fn propose(&mut self, now: Instant) -> bool {
        let (batch, opening) = (
            self.leader.batch_deadline.take(),
            self.leader.opening_deadline.take(),
        );
        if !self.has_cause_to_propose() {
            return false;
        }
        let batch = batch.unwrap_or(now + self.settings.batch_wait);
        if self.must_hear_everyone() {
            let opening = opening.unwrap_or(now + self.pacemaker.timeout() / 4);
            self.leader.opening_deadline = Some(opening).filter(|opening| now < *opening);
        } else {
            self.leader.batch_deadline =
                Some(batch).filter(|batch| now < *batch && self.is_worth_waiting());
        }
        let is_time = self
            .leader
            .batch_deadline
            .or(self.leader.opening_deadline)
            .is_none();
        if is_time {
            self.send_proposal(now);
        }
        is_time
    }

    fn send_proposal(&mut self, now: Instant) {
        let (view, parent) = (self.pacemaker.view(), self.highest.block);
        let digests = self
            .pool
            .batch(self.settings.batch, self.tree.chain(parent));
        let hashes = Block::of_digests(view, parent, digests);
        let mut block = hashes.clone();
        block.complete(|digest| self.pool.get(digest));
        let mut timeouts = Vec::new();
        if parent.view.next() < view {
            timeouts = self.timeout_certificate(view).unwrap_or_default().to_vec();
            self.keep_shares(view, parent.view);
        }
        let reported = timeouts.iter().map(|one| one.certified).max();
        let ballot = Ballot {
            block: block.reference(),
            context: self.next_context(parent),
        };
        let proposal = Message::Proposal(Proposal {
            signature: self.scheme.sign(&Statement::Proposal(ballot.block)),
            proof: self.highest.proof.clone(),
            context: ballot.context.clone(),
            timeouts,
            block: match self.settings.blocks {
                BlockContents::Hashes => hashes,
                BlockContents::Payloads => block.clone(),
            },
        });
        match self.settings.committee.tree(view) {
            Some(tree) => self.pass_down(tree, ballot.block, &proposal.encode(), now),
            None => self.broadcast(&proposal),
        }
        self.leader.proposed = view;
        self.tallies.proposals += 1;
        self.rounds.open(ballot, reported, view, now);
        self.connect(block, now);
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

    /// After a view change, it takes a quorum's reports. Each has had its certificate learned.
    pub(super) fn may_extend_highest(&self) -> bool {
        let view = self.pacemaker.view();
        self.highest.block.view.next() == view
            || match self.certifies_timeouts() {
                true => self.timeout_certificate(view).is_some(),
                false => {
                    self.leader.new_views.about(view).count() >= self.settings.committee.quorum()
                }
            }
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
