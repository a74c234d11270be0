//! A replica's part in Kauri's tree: proposals down, and the sum of its subtree's votes up.
//!
//! It sends that sum when it is whole, or when its children have had their time. What comes later
//! goes up at once. Where it departs from the paper, it has one round under way at a time.

use std::{collections::BTreeSet, time::Instant};

use bytes::Bytes;

use super::{Action, Handled, Offence, Replica, require};
use crate::{BlockRef, Certificate, Message, Proof, ReplicaId, Tree, View};

/// The votes for a block that was passed down.
#[derive(Debug)]
pub(super) struct Relay {
    block: BlockRef,
    tree: Tree,
    /// Of all that it has taken, sent on or not.
    signers: BTreeSet<ReplicaId>,
    unsent: Vec<Proof>,
    /// Children that have sent a bad sum, and are not heard again.
    culprits: BTreeSet<ReplicaId>,
    /// `None` once the wait is over, and at the root, which waits for a quorum.
    pub deadline: Option<Instant>,
}

impl Relay {
    pub fn has_vote_of(&self, replica: ReplicaId) -> bool {
        self.signers.contains(&replica)
    }
}

impl Replica {
    pub(super) fn pass_down(
        &mut self,
        tree: Tree,
        block: BlockRef,
        proposal: &Bytes,
        now: Instant,
    ) {
        let send = |to| Action::Send {
            to,
            message: proposal.clone(),
        };
        self.actions.extend(tree.children(self.id).map(send));
        let wait = self.settings.tree_wait * tree.height(self.id);
        self.relays.entry(block.view).or_insert_with(|| Relay {
            block,
            tree,
            signers: BTreeSet::new(),
            unsent: Vec::new(),
            culprits: BTreeSet::new(),
            deadline: tree.parent(self.id).map(|_| now + wait),
        });
    }

    pub(super) fn on_aggregate(
        &mut self,
        from: ReplicaId,
        sum: Certificate,
        now: Instant,
    ) -> Handled {
        let (committee, Certificate { block, proof }) = (self.settings.committee, sum);
        let tree = committee.tree(block.view).ok_or(Offence::Malformed)?;
        let signers = proof
            .roll
            .signers(committee.size())
            .ok_or(Offence::Malformed)?;
        require(
            tree.parent(from) == Some(self.id)
                && signers.iter().all(|one| tree.is_under(*one, from)),
        )?;
        let is_wanted = |relay: &&mut Relay| {
            relay.block == block
                && block.view > self.highest.block.view
                && !relay.culprits.contains(&from)
                && !signers.iter().any(|signer| relay.has_vote_of(*signer))
        };
        let Some(relay) = self.relays.get_mut(&block.view).filter(is_wanted) else {
            return Ok(());
        };
        if !self.scheme.verify_proof(block, &proof, 1) {
            relay.culprits.insert(from);
            self.collector.votes.blame(from);
            return Err(Offence::BadSignature);
        }
        self.gather(block, proof, &signers, now);
        Ok(())
    }

    pub(super) fn gather(
        &mut self,
        block: BlockRef,
        proof: Proof,
        signers: &[ReplicaId],
        now: Instant,
    ) {
        if let Some(relay) = self
            .relays
            .get_mut(&block.view)
            .filter(|relay| relay.block == block)
        {
            relay.signers.extend(signers);
            relay.unsent.push(proof);
            self.pass_up(block.view, now);
        }
    }

    pub(super) fn run_relay_timers(&mut self, now: Instant) {
        self.relays.retain(|view, _| *view >= self.pacemaker.view());
        for view in Vec::from_iter(self.relays.keys().copied()) {
            self.pass_up(view, now);
        }
    }

    fn pass_up(&mut self, view: View, now: Instant) {
        let Some(relay) = self.relays.get_mut(&view) else {
            return;
        };
        relay.deadline.take_if(|deadline| *deadline <= now);
        let parent = relay.tree.parent(self.id);
        let is_ready = !relay.unsent.is_empty()
            && match parent {
                Some(_) => {
                    relay.deadline.is_none()
                        || relay.signers.len() == relay.tree.count_under(self.id)
                }
                None => relay.signers.len() >= self.settings.committee.quorum(),
            };
        if !is_ready {
            return;
        }
        relay.deadline = None;
        let sum = self.scheme.merge(&std::mem::take(&mut relay.unsent));
        match (
            sum.map(|proof| Certificate {
                block: relay.block,
                proof,
            }),
            parent,
        ) {
            (Some(sum), Some(parent)) => self.send(parent, &Message::Aggregate(sum)),
            (Some(certificate), None) => self.on_certificate(certificate, now),
            (None, _) => {}
        }
    }
}
