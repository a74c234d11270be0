//! As the leader, it sends half of the honest replicas a block of its own making. As a follower, it
//! votes for whatever an accomplice proposes.
//!
//! With more than f accomplices, each half is a quorum. It then extends its block until that commits.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Behaviour, Outbox, Plot};
use crate::{Block, BlockRef, ClientId, Message, Proposal, ReplicaId, Request, Statement, Vote};

/// Enough to commit the first, under any of the rules.
const FORK_BLOCKS: usize = 4;

pub(super) struct Equivocator {
    plot: Plot,
    deceived: Vec<ReplicaId>,
    /// The blocks that they have got since the chains parted, and the votes for the last.
    fork: Vec<BlockRef>,
    votes: BTreeMap<ReplicaId, Bytes>,
}

impl Equivocator {
    pub fn new(plot: Plot) -> Self {
        let honest = plot.honest();
        let deceived = honest[honest.len().div_ceil(2)..].to_vec();
        Self {
            plot,
            deceived,
            fork: Vec::new(),
            votes: BTreeMap::new(),
        }
    }

    fn can_certify(&self) -> bool {
        self.deceived.len() + self.plot.coalition.len() >= self.plot.committee.quorum()
    }

    /// Proposes `block` in place of the one in `proposal`.
    fn deceive(&mut self, block: Block, proposal: Proposal, out: &mut Outbox) {
        let (reference, scheme) = (block.reference(), &mut self.plot.signer.scheme);
        self.votes = [(self.plot.id, scheme.vote(&reference.into()))].into();
        self.fork.push(reference);
        let signature = scheme.sign(&Statement::Proposal(reference));
        let message = Message::Proposal(Proposal {
            block,
            signature,
            ..proposal
        });
        let accomplices = self
            .plot
            .coalition
            .iter()
            .filter(|id| **id != self.plot.id && self.can_certify());
        out.extend(
            self.deceived
                .iter()
                .chain(accomplices)
                .map(|to| (*to, message.clone())),
        );
    }

    fn extend_fork(&mut self, tip: BlockRef, out: &mut Outbox) {
        let votes = Vec::from_iter(self.votes.clone());
        let is_due = votes.len() >= self.plot.committee.quorum() && self.fork.len() < FORK_BLOCKS;
        if let Some(proof) = self
            .plot
            .signer
            .scheme
            .combine(&tip.into(), &votes)
            .filter(|_| is_due)
        {
            let block = Block::new(tip.view.next(), tip, Vec::new());
            let (context, timeouts, signature) = Default::default();
            self.deceive(
                block.clone(),
                Proposal {
                    block,
                    proof,
                    context,
                    timeouts,
                    signature,
                },
                out,
            );
        }
    }
}

impl Behaviour for Equivocator {
    fn on_receive(&mut self, from: ReplicaId, message: Message, out: &mut Outbox) -> bool {
        match message {
            Message::Vote(vote) if self.fork.contains(&vote.block) => {
                if self.fork.last() == Some(&vote.block) {
                    self.votes.insert(from, vote.signature);
                    self.extend_fork(vote.block, out);
                }
                return false;
            }
            Message::Proposal(Proposal { block, .. }) if self.plot.coalition.contains(&from) => {
                let block = block.reference();
                let signature = self.plot.signer.scheme.vote(&block.into());
                let collector = self.plot.committee.leader(block.view.next());
                let vote = Message::Vote(Vote {
                    block,
                    attempt: 0,
                    signature,
                    offer: Bytes::new(),
                });
                out.extend((collector != self.plot.id).then_some((collector, vote)));
            }
            _ => {}
        }
        true
    }

    fn on_send(&mut self, to: ReplicaId, message: Message, out: &mut Outbox) {
        let is_forked = self.can_certify() && !self.fork.is_empty();
        match message {
            Message::Proposal(real) if self.deceived.first() == Some(&to) && !is_forked => {
                // No client has come so far, so this makes the block differ and is never executed.
                let mark = Request {
                    client: ClientId(0),
                    sequence: u64::MAX,
                    payload: Bytes::new(),
                };
                self.fork.clear();
                self.deceive(
                    Block::new(real.block.view(), real.block.parent(), vec![mark]),
                    real,
                    out,
                );
            }
            Message::Proposal(_) if self.deceived.contains(&to) => {}
            message => out.push((to, message)),
        }
    }
}
