//! As the leader, it sends half of the honest replicas a block of its own making. As a follower, it
//! votes for whatever an accomplice proposes.
//!
//! With more than f accomplices, each half is a quorum. It then extends its block until that commits.

use std::collections::BTreeMap;

use bytes::Bytes;
use tracing::debug;

use super::context::{AdversaryContext, Outbox};
use crate::{Block, BlockRef, ClientId, Message, Proposal, ReplicaId, Request, Statement, Vote};

/// Enough to commit the first, under any of the rules.
const FORK_BLOCKS: usize = 4;

pub(super) struct Equivocator {
    context: AdversaryContext,
    deceived: Vec<ReplicaId>,
    /// The blocks that they have got since the chains parted, and the votes for the last.
    fork: Vec<BlockRef>,
    votes: BTreeMap<ReplicaId, Bytes>,
}

impl Equivocator {
    pub fn new(context: AdversaryContext) -> Self {
        let honest = context.honest();
        let deceived = honest[honest.len().div_ceil(2)..].to_vec();
        Self {
            context,
            deceived,
            fork: Vec::new(),
            votes: BTreeMap::new(),
        }
    }

    fn can_certify(&self) -> bool {
        self.deceived.len() + self.context.coalition.len() >= self.context.committee.quorum()
    }

    fn deceive(&mut self, mut proposal: Proposal, out: &mut Outbox) {
        let block = proposal.block.reference();
        debug!(view = block.view.0, "proposed a conflicting block");
        let id = self.context.id;
        let scheme = &mut self.context.signer.scheme;
        self.votes = [(id, scheme.vote(&block.into()))].into();
        self.fork.push(block);
        proposal.signature = scheme.sign(&Statement::Proposal(block));
        let mut receivers = self.deceived.clone();
        if self.can_certify() {
            receivers.extend(self.context.coalition.iter().filter(|other| **other != id));
        }
        for to in receivers {
            out.push((to, Message::Proposal(proposal.clone())));
        }
    }

    fn extend_fork(&mut self, tip: BlockRef, out: &mut Outbox) {
        let votes = Vec::from_iter(self.votes.clone());
        let Some(justify) = self.context.signer.scheme.combine(&tip.into(), &votes) else {
            return;
        };
        if votes.len() >= self.context.committee.quorum() && self.fork.len() < FORK_BLOCKS {
            let proposal = Proposal {
                block: Block::new(tip.view.next(), tip, Vec::new()),
                justify,
                context: Bytes::new(),
                timeouts: Vec::new(),
                signature: Bytes::new(),
            };
            self.deceive(proposal, out);
        }
    }

    pub fn on_receive(&mut self, from: ReplicaId, message: Message, out: &mut Outbox) -> bool {
        match message {
            Message::Vote(vote) if self.fork.contains(&vote.block) => {
                if self.fork.last() == Some(&vote.block) {
                    self.votes.insert(from, vote.signature);
                    self.extend_fork(vote.block, out);
                }
                return false;
            }
            Message::Proposal(Proposal { block, .. }) if self.context.coalition.contains(&from) => {
                let block = block.reference();
                let signature = self.context.signer.scheme.vote(&block.into());
                let collector = self.context.committee.leader(block.view.next());
                if collector != self.context.id {
                    out.push((collector, Message::Vote(Vote::new(block, signature))));
                }
            }
            _ => {}
        }
        true
    }

    pub fn on_send(&mut self, to: ReplicaId, message: Message, out: &mut Outbox) {
        let is_forked = self.can_certify() && !self.fork.is_empty();
        match message {
            Message::Proposal(real) if self.deceived.first() == Some(&to) && !is_forked => {
                // No client reaches this number, so this makes the block differ and is never executed.
                let marker = Request {
                    client: ClientId(0),
                    sequence: u64::MAX,
                    payload: Bytes::new(),
                };
                self.fork.clear();
                let block = Block::new(real.block.view(), real.block.parent(), vec![marker]);
                self.deceive(Proposal { block, ..real }, out);
            }
            Message::Proposal(_) if self.deceived.contains(&to) => {}
            message => out.push((to, message)),
        }
    }
}
