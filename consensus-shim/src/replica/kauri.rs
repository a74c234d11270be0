//! Kauri (Neiheiser, Matos and Rodrigues, 2021): proposals go down a [`Tree`], and votes are
//! aggregated on their way up. In a view without a tree, they go to the leader as in HotStuff.
//!
//! A replica sends the aggregate of its subtree's votes when that is complete, or when its wait for
//! its children is over. Votes that come later go up at once. Unlike the paper, it has no
//! pipelining: one round is in flight at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use bytes::Bytes;
use tracing::debug;

use super::{
    hotstuff::{Star, Voting},
    state::{Action, Checked, Invalid, State, require},
};
use crate::{BlockRef, Message, Proof, QuorumCert, ReplicaId, Tree, View, Vote, signature::Ballot};

#[derive(Default)]
pub(super) struct Kauri {
    /// For the current view, and for the next term's first if its leader is early.
    aggregations: BTreeMap<View, Aggregation>,
}

/// The votes of this replica's subtree for one block.
struct Aggregation {
    block: BlockRef,
    tree: Tree,
    /// The signers of all votes so far, sent on or not.
    signers: BTreeSet<ReplicaId>,
    unsent: Vec<Proof>,
    /// Children that have sent an invalid aggregate, and are ignored from then on.
    bad_children: BTreeSet<ReplicaId>,
    /// `None` once the wait is over, and at the root, which waits for a quorum.
    deadline: Option<Instant>,
}

impl Aggregation {
    /// Sends the unsent votes to the parent if it is time to. The root forms the QC instead.
    fn forward(&mut self, state: &mut State, now: Instant) -> Option<QuorumCert> {
        let block = self.block;
        let votes = self.signers.len();
        let has_expired = self.deadline.take_if(|at| *at <= now).is_some();
        if has_expired && self.tree.height(state.id) > 0 {
            debug!(view = block.view.0, votes, "stopped waiting for children");
        }
        if self.unsent.is_empty() {
            return None;
        }
        let parent = self.tree.parent(state.id);
        let is_ready = match parent {
            Some(_) => self.deadline.is_none() || votes == self.tree.subtree_size(state.id),
            None => votes >= state.committee.quorum(),
        };
        if !is_ready {
            return None;
        }
        self.deadline = None;
        let proof = state.scheme.merge(&std::mem::take(&mut self.unsent))?;
        let aggregate = QuorumCert { block, proof };
        let Some(parent) = parent else {
            return Some(aggregate);
        };
        state.send(parent, &Message::Aggregate(aggregate));
        None
    }
}

impl Kauri {
    fn aggregation(&mut self, block: BlockRef) -> Option<&mut Aggregation> {
        let aggregation = self.aggregations.get_mut(&block.view);
        aggregation.filter(|aggregation| aggregation.block == block)
    }
}

impl Voting for Kauri {
    fn proposal_source(&self, state: &State, view: View) -> Option<ReplicaId> {
        match state.committee.tree(view) {
            Some(tree) => tree.parent(state.id),
            None => Star.proposal_source(state, view),
        }
    }

    /// Sends the proposal on to the children, and begins to wait for their votes.
    fn disseminate(&mut self, state: &mut State, ballot: Ballot, proposal: &Bytes, now: Instant) {
        let block = ballot.block;
        let Some(tree) = state.committee.tree(block.view) else {
            return Star.disseminate(state, ballot, proposal, now);
        };
        for to in tree.children(state.id) {
            let message = proposal.clone();
            state.actions.push_back(Action::Send { to, message });
        }
        let wait = state.settings.tree_wait * tree.height(state.id);
        self.aggregations.entry(block.view).or_insert(Aggregation {
            block,
            tree,
            signers: BTreeSet::new(),
            unsent: Vec::new(),
            bad_children: BTreeSet::new(),
            deadline: tree.parent(state.id).map(|_| now + wait),
        });
    }

    fn send_vote(&mut self, state: &mut State, vote: Vote, now: Instant) -> Option<QuorumCert> {
        let block = vote.block;
        if state.committee.tree(block.view).is_none() {
            return Star.send_vote(state, vote, now);
        }
        let own = [(state.id, vote.signature)];
        let proof = state.scheme.combine(&block.into(), &own)?;
        let aggregation = self.aggregation(block)?;
        aggregation.signers.insert(state.id);
        aggregation.unsent.push(proof);
        aggregation.forward(state, now)
    }

    fn on_receive_aggregate(
        &mut self,
        state: &mut State,
        from: ReplicaId,
        QuorumCert { block, proof }: QuorumCert,
        now: Instant,
    ) -> Checked<Option<QuorumCert>> {
        let tree = state.committee.tree(block.view);
        let tree = tree.ok_or(Invalid::Malformed("its view has no tree"))?;
        let signers = proof.signers.members(state.committee.size());
        let signers = signers.ok_or(Invalid::Malformed("its signer set is invalid"))?;
        let is_child = tree.parent(from) == Some(state.id);
        require(is_child, "the sender is not a child")?;
        let are_in_subtree = signers.iter().all(|id| tree.is_in_subtree(*id, from));
        require(are_in_subtree, "a signer is outside the sender's subtree")?;

        let Some(aggregation) = self.aggregation(block) else {
            return Ok(None);
        };
        let has_qc = block.view <= state.high_qc.block.view;
        let overlaps = signers.iter().any(|id| aggregation.signers.contains(id));
        if has_qc || overlaps || aggregation.bad_children.contains(&from) {
            return Ok(None);
        }
        if !state.scheme.verify_proof(block, &proof, 1) {
            aggregation.bad_children.insert(from);
            state.votes.bad_voters.insert(from);
            return Err(Invalid::BadSignature);
        }
        aggregation.signers.extend(signers);
        aggregation.unsent.push(proof);
        Ok(aggregation.forward(state, now))
    }

    fn poll_timers(&mut self, state: &mut State, now: Instant) -> Option<QuorumCert> {
        if let Some(qc) = Star.poll_timers(state, now) {
            return Some(qc);
        }
        self.aggregations.retain(|view, _| *view >= state.view());
        let mut aggregations = self.aggregations.values_mut();
        aggregations.find_map(|aggregation| aggregation.forward(state, now))
    }

    fn deadline(&self, state: &State) -> Option<Instant> {
        let waits = self.aggregations.values().filter_map(|it| it.deadline);
        waits.chain(Star.deadline(state)).min()
    }

    fn has_vote_of(&self, state: &State, voter: ReplicaId) -> bool {
        if state.committee.tree(state.view()).is_none() {
            return Star.has_vote_of(state, voter);
        }
        let aggregation = self.aggregations.get(&state.view());
        aggregation.is_some_and(|aggregation| aggregation.signers.contains(&voter))
    }
}
