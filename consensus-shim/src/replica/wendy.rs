//! Wendy (Giridharan, Howard, Abraham, Crooks and Tomescu, 2021): a two-chain commits, and a replica
//! whose lock the new leader has missed sends a NACK, which a no-commit proof answers.
//!
//! Where it departs from the paper's text:
//!
//! - A QC bears the view of its votes, and certifies the proposal's parent.
//! - A commit needs parent and child in consecutive views, as in §V-E and unlike §V-B.
//! - A proof unlocks only if the proposal's QC is as high as every view that the proof reports.
//!   Without that, as in §V-D, a leader could fork below a block that has committed.
//! - A proof permits one vote, and the lock stays. The next QC is above it anyway.
//! - A share that is out of range counts as the highest view that it could stand for. A leader
//!   that has only such shares first waits a quarter of the view timeout, with its back-off, for
//!   the others.
//! - Timeouts are broadcast, as in the other protocols here, to keep the replicas in one view.
//!   So only what the new leader receives and shows is linear, and not the whole view change.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use tracing::debug;

use super::{
    block_tree::BlockTree,
    hotstuff::ViewChange,
    rules::{Evidence, Rules},
    state::{Checked, State, require, require_verified},
};
use crate::{
    Block, BlockRef, Claim, Message, Nack, NewView, NoCommit, ReplicaId, SignedTimeout, View,
    signature::DifferenceScheme,
};

/// The rules of Wendy.
#[derive(Debug, Default)]
pub struct Wendy {
    /// The block that the highest QC certifies.
    locked_qc: BlockRef,
}

impl Rules for Wendy {
    /// The voting rule: HotStuff's safeNode, or a proof that no member of a quorum had the lock.
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        let parent = block.parent();
        let extends_lock = parent == self.locked_qc;
        let has_higher_qc = parent.view > self.locked_qc.view;
        let is_unlocked =
            reported.is_some_and(|highest| highest < self.locked_qc.view && parent.view >= highest);
        extends_lock || has_higher_qc || is_unlocked
    }

    fn explain_refusal(&self, block: &Block, reported: Option<View>) -> String {
        let qc_view = block.parent().view;
        let proof = match reported {
            Some(highest) => format!("the no-commit proof reports {highest}"),
            None => "there is no no-commit proof".into(),
        };
        let lock = self.locked_qc.view;
        format!("its QC is of {qc_view}, the locked QC is of {lock}, and {proof}")
    }

    /// The commit rule: it locks `block`, and a two-chain of consecutive views commits the parent.
    fn on_certified(&mut self, block: &Block, _: &BlockTree) -> Option<BlockRef> {
        self.locked_qc = self.locked_qc.max(block.reference());
        let is_two_chain = block.parent().view.next() == block.view();
        is_two_chain.then_some(block.parent())
    }

    fn evidence(&self) -> Evidence {
        Evidence::NoCommitProof
    }
}

pub(super) struct NoCommitProofs {
    scheme: Box<dyn DifferenceScheme>,
    /// The shares behind this replica's last first proposal.
    shares: Option<Shares>,
    /// The proposals that this replica has answered with a NACK.
    nacked: BTreeSet<BlockRef>,
}

struct Shares {
    view: View,
    /// The view of the proposal's QC.
    qc_view: View,
    claims: Vec<Claim>,
    signatures: Vec<Bytes>,
    /// Computed at the first NACK.
    aggregate: Option<Bytes>,
    answered: BTreeSet<ReplicaId>,
}

impl NoCommitProofs {
    pub fn new(scheme: Box<dyn DifferenceScheme>) -> Self {
        Self {
            scheme,
            shares: None,
            nacked: BTreeSet::new(),
        }
    }

    fn claim(&self, signer: ReplicaId, view: View, qc_view: View) -> Claim {
        let difference = view.0.saturating_sub(qc_view.0).min(self.scheme.limit());
        Claim { signer, difference }
    }
}

impl ViewChange for NoCommitProofs {
    /// A replica enters a view once, so it never signs two differences for it.
    fn new_view_message(&self, state: &mut State, view: View) -> Message {
        let claim = self.claim(state.id, view, state.high_qc.block.view);
        state.new_view(view, self.scheme.share(view, claim.difference))
    }

    fn verify_new_view(&self, _: &State, from: ReplicaId, new_view: &NewView) -> Checked {
        let claim = self.claim(from, new_view.view, new_view.high_qc.block.view);
        let share = &new_view.signature;
        require_verified(self.scheme.verify(new_view.view, &[claim], share))
    }

    /// Shares that are all out of range would unlock nobody. So the leader gives every honest
    /// replica the time to report its lock instead.
    fn first_proposal_delay(&self, state: &State) -> Option<Duration> {
        let view = state.view();
        let is_out_of_range = view.0 - state.high_qc.block.view.0 > self.scheme.limit();
        let has_all = || state.pacemaker.new_views.in_view(view).count() == state.committee.size();
        (is_out_of_range && !has_all()).then(|| state.pacemaker.timeout() / 4)
    }

    /// Keeps the shares that the proposal rests on. Later ones may report more than it extends.
    fn on_first_proposal(&mut self, state: &State) -> Vec<SignedTimeout> {
        let view = state.view();
        let new_views = state.pacemaker.new_views.in_view(view);
        let (claims, signatures) = new_views
            .take(state.committee.quorum())
            .map(|(from, (qc_view, share))| (self.claim(from, view, *qc_view), share.clone()))
            .unzip();
        self.shares = Some(Shares {
            view,
            qc_view: state.high_qc.block.view,
            claims,
            signatures,
            aggregate: None,
            answered: BTreeSet::new(),
        });
        Vec::new()
    }

    fn on_unsafe_proposal(&mut self, state: &mut State, block: BlockRef) {
        let view = block.view;
        self.nacked.retain(|block| state.round(*block).is_some());
        if !state.leads(view) && self.nacked.insert(block) {
            debug!(view = view.0, "asked the leader for a no-commit proof");
            let high_qc = state.high_qc.clone();
            let nack = Message::Nack(Nack { view, high_qc });
            state.send(state.committee.leader(view), &nack);
        }
    }

    fn on_vote(&self, state: &mut State, block: BlockRef) {
        if self.nacked.contains(&block) {
            debug!(view = block.view.0, "the no-commit proof overrode the lock");
            state.tallies.unlocks += 1;
        }
    }

    fn on_receive_nack(
        &mut self,
        state: &State,
        from: ReplicaId,
        nack: &Nack,
    ) -> Checked<Option<NoCommit>> {
        require(state.leads(nack.view), "this replica is not the leader")?;
        let Some(shares) = &mut self.shares else {
            return Ok(None);
        };
        let needs_proof = nack.view == shares.view && nack.high_qc.block.view > shares.qc_view;
        if !needs_proof || !shares.answered.insert(from) {
            return Ok(None);
        }
        if shares.aggregate.is_none() {
            shares.aggregate = self.scheme.aggregate(&shares.signatures);
        }
        Ok(Some(NoCommit {
            view: nack.view,
            claims: shares.claims.clone(),
            signature: shares.aggregate.clone().unwrap_or_default(),
        }))
    }

    fn on_receive_no_commit(
        &self,
        state: &mut State,
        from: ReplicaId,
        proof: &NoCommit,
    ) -> Checked<bool> {
        let committee = state.committee;
        let view = proof.view;
        let leader = committee.leader(view);
        require(from == leader, "the sender is not the leader")?;
        let is_quorum = (committee.quorum()..=committee.size()).contains(&proof.claims.len());
        require(is_quorum, "the signers of its proof are no quorum")?;
        let Some(round) = state.rounds.get_mut(&view) else {
            return Ok(false);
        };
        if !self.nacked.contains(&round.block) || round.reported.is_some() {
            return Ok(false);
        }
        require_verified(self.scheme.verify(view, &proof.claims, &proof.signature))?;
        let qc_view = |claim: &Claim| View(view.0.saturating_sub(claim.difference));
        round.reported = proof.claims.iter().map(qc_view).max();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_unlocks_only_if_the_proposal_extends_all_that_it_reports() {
        let at = |view| BlockRef {
            view: View(view),
            ..BlockRef::GENESIS
        };
        let wendy = Wendy { locked_qc: at(7) };
        let block = Block::new(View(9), at(4), Vec::new());
        let verdicts = [3, 4, 5, 7].map(|reported| wendy.may_vote(&block, Some(View(reported))));
        assert_eq!(verdicts, [true, true, false, false]);
    }
}
