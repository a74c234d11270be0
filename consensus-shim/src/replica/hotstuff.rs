//! The parts of chained HotStuff (Yin, Malkhi, Reiter, Golan Gueta and Abraham, 2019) that other
//! protocols replace: its voting rule and commit rule, its votes, and its view change.
//!
//! Where it departs from the paper:
//!
//! - A block's parent is always the block that its QC certifies. The paper fills skipped views
//!   with dummy blocks and asks for direct parents; here the views must be consecutive.
//! - A QC counts as soon as it is known, not only once a block carries it. So the leader that
//!   forms it commits half a round before the others.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    block_tree::BlockTree,
    rules::{Evidence, Rules},
    state::{Action, Checked, Invalid, State, require},
    status::Awaited,
};
use crate::{
    Block, BlockRef, Message, Nack, NewView, NoCommit, QuorumCert, ReplicaId, SignAgain,
    SignedTimeout, Statement, Timeout, Verification, View, Vote, signature::Ballot,
};

/// The rules of chained three-phase HotStuff.
#[derive(Debug, Default)]
pub struct HotStuff {
    /// The block that lockedQC certifies: b_lock.
    locked_qc: BlockRef,
}

impl HotStuff {
    /// safeNode, the voting rule. A block that extends the lock by more than one step carries a QC
    /// from a higher view, so only its parent needs comparing.
    fn safe_node(&self, block: &Block) -> bool {
        let extends_lock = block.parent() == self.locked_qc; // The safety rule.
        let has_higher_qc = block.parent().view > self.locked_qc.view; // The liveness rule.
        extends_lock || has_higher_qc
    }
}

impl Rules for HotStuff {
    fn may_vote(&self, block: &Block, _: Option<View>) -> bool {
        self.safe_node(block)
    }

    fn explain_refusal(&self, block: &Block, _: Option<View>) -> String {
        let qc_view = block.parent().view;
        let lock = self.locked_qc.view;
        format!("its QC, of {qc_view}, is neither the locked QC, of {lock}, nor higher")
    }

    /// The commit rule. Given blocks b ← b′ ← b″ with a QC each, it locks b′, and commits b if
    /// they are a three-chain of consecutive views.
    fn on_certified(&mut self, b2: &Block, tree: &BlockTree) -> Option<BlockRef> {
        let b1 = b2.parent();
        if b1.view > self.locked_qc.view {
            self.locked_qc = b1;
        }
        let b = tree.get(b1)?.parent();
        let is_three_chain = b.view.next() == b1.view && b1.view.next() == b2.view();
        is_three_chain.then_some(b)
    }

    /// Thanks to the third phase, the highest QC of a quorum is at least as high as every lock.
    fn evidence(&self) -> Evidence {
        Evidence::Nothing
    }
}

/// How proposals reach the replicas, and how their votes become a QC. A method that returns a QC
/// has just formed it. The provided methods are HotStuff's: the leader broadcasts its proposal,
/// and every replica sends its vote to the leader of the next view.
pub(super) trait Voting: Send {
    /// Who sends this replica the proposal of `view`.
    fn proposal_source(&self, state: &State, view: View) -> Option<ReplicaId> {
        Some(state.committee.leader(view))
    }

    /// What the votes for a new child of `parent` are to be signed with.
    fn signing_context(&mut self, _: &mut State, _parent: BlockRef) -> Bytes {
        Bytes::new()
    }

    /// Is called with each proposal that this replica has made or verified.
    fn disseminate(&mut self, state: &mut State, ballot: Ballot, proposal: &Bytes, _: Instant) {
        if state.leads(ballot.block.view) {
            state.actions.push_back(Action::Broadcast(proposal.clone()));
        }
    }

    fn sign_vote(&self, state: &mut State, block: BlockRef) -> Vote {
        Vote::new(block, state.scheme.vote(&block.into()))
    }

    fn send_vote(&mut self, state: &mut State, vote: Vote, now: Instant) -> Option<QuorumCert> {
        let next_leader = state.committee.leader(vote.block.view.next());
        if next_leader == state.id {
            return self.on_receive_vote(state, state.id, vote, now);
        }
        state.pacemaker.on_vote_sent(next_leader, &vote);
        state.send(next_leader, &Message::Vote(vote));
        None
    }

    /// onReceiveVote, for this replica's own vote too: adds `vote` to V\[b\].
    fn on_receive_vote(
        &mut self,
        state: &mut State,
        from: ReplicaId,
        vote: Vote,
        now: Instant,
    ) -> Option<QuorumCert> {
        let Vote { block, attempt, .. } = vote;
        let is_probe =
            state.committee.starts_term(block.view.next()) && state.votes.contains(from, &vote);
        if is_probe {
            // Any answer shows the voter's pacemaker that this leader is alive.
            state.send_high_qc(from);
        }
        let has_qc = block.view <= state.high_qc.block.view;
        if has_qc || !state.votes.insert(from, vote, from == state.id) {
            return None;
        }
        // Votes for later views cost no verification until there is a quorum of them.
        let verifies_each = state.settings.verification == Verification::Each;
        if block.view == state.view() && (verifies_each || state.votes.bad_voters.contains(&from)) {
            if let Some(ballot) = self.ballot(block, attempt) {
                state
                    .votes
                    .verify(&*state.scheme, from, &ballot, &mut state.tallies);
            }
        }
        self.count_votes(state, block, now)
    }

    /// What a vote for `block` in `attempt` signs, if that is known.
    fn ballot(&self, block: BlockRef, _attempt: u8) -> Option<Ballot> {
        Some(block.into())
    }

    fn count_votes(
        &mut self,
        state: &mut State,
        block: BlockRef,
        now: Instant,
    ) -> Option<QuorumCert> {
        form_qc(state, &block.into(), 0, now)
    }

    fn on_receive_sign_again(
        &mut self,
        _: &mut State,
        _: ReplicaId,
        _: SignAgain,
        _: Instant,
    ) -> Checked<Option<QuorumCert>> {
        Err(Invalid::Malformed("only ROAST signs again"))
    }

    fn on_receive_aggregate(
        &mut self,
        _: &mut State,
        _: ReplicaId,
        _: QuorumCert,
        _: Instant,
    ) -> Checked<Option<QuorumCert>> {
        Err(Invalid::Malformed("only Kauri aggregates votes"))
    }

    /// Is called again after it has returned a QC.
    fn poll_timers(&mut self, state: &mut State, now: Instant) -> Option<QuorumCert> {
        let block = state.votes.expired_wait(state.view(), now)?;
        let qc = self.count_votes(state, block, now);
        state.votes.wait.take_if(|(_, deadline)| *deadline <= now);
        qc
    }

    fn deadline(&self, state: &State) -> Option<Instant> {
        state.votes.wait.map(|(_, deadline)| deadline)
    }

    /// Whether `voter` has voted in the current view.
    fn has_vote_of(&self, state: &State, voter: ReplicaId) -> bool {
        state.votes.has_voted(voter, state.view())
    }
}

pub(super) struct Star;

impl Voting for Star {}

/// The QC for `ballot`, once n − f replicas have sent a valid vote.
pub(super) fn form_qc(
    state: &mut State,
    ballot: &Ballot,
    attempt: u8,
    now: Instant,
) -> Option<QuorumCert> {
    let block = ballot.block;
    let quorum = state.committee.quorum();
    let vote_wait = state.settings.vote_wait;
    let scheme = &*state.scheme;
    let votes = &mut state.votes;

    while votes.shares(scheme, ballot, attempt).count() >= quorum {
        let shares = votes.shares(scheme, ballot, attempt);
        let mut shares: Vec<_> = shares.map(|(id, share)| (id, share.clone())).collect();
        if vote_wait.is_zero() {
            shares.truncate(quorum);
        } else if shares.len() < state.committee.size() && !votes.has_waited(block, vote_wait, now)
        {
            return None;
        }
        if state.settings.verification == Verification::Combined {
            let proof = scheme.combine(ballot, &shares);
            if let Some(proof) = proof.filter(|proof| scheme.verify_proof(block, proof, quorum)) {
                return Some(QuorumCert { block, proof });
            }
        }
        let mut are_all_valid = true;
        for (voter, _) in &shares {
            are_all_valid &= votes.verify(scheme, *voter, ballot, &mut state.tallies);
        }
        if are_all_valid {
            let proof = scheme.combine(ballot, &shares)?;
            return Some(QuorumCert { block, proof });
        }
    }
    None
}

/// What a view change carries, and what a new leader needs and shows. The provided methods are
/// HotStuff's: the new leader extends the highest QC in a quorum's new-view messages.
pub(super) trait ViewChange: Send {
    /// The last view that a replica times out of when `failed` has failed.
    fn timeout_horizon(&self, _: &State, failed: View) -> View {
        failed
    }

    /// The QC that this replica's timeouts carry.
    fn timeout_qc(&self, _: &State) -> Option<QuorumCert> {
        None
    }

    /// Checks the form of `timeout`, and says whether it is worth verifying.
    fn needs_timeout(&self, _: &State, timeout: &Timeout) -> Checked<bool> {
        require(timeout.high_qc.is_none(), "its timeout carries a QC")?;
        Ok(true)
    }

    /// Is called whenever the pacemaker has recorded a timeout.
    fn on_timeouts(&mut self, _: &State) {}

    /// What a replica that has entered `view` sends its leader.
    fn new_view_message(&self, state: &mut State, view: View) -> Message {
        let statement = Statement::NewView(view, state.high_qc.block);
        let signature = state.scheme.sign(&statement);
        state.new_view(view, signature)
    }

    fn verify_new_view(&self, state: &State, from: ReplicaId, new_view: &NewView) -> Checked {
        let statement = Statement::NewView(new_view.view, new_view.high_qc.block);
        state.verify(from, statement, &new_view.signature)
    }

    /// What a new leader still lacks. `high_qc` is at least as high as each QC that it was sent.
    fn first_proposal_needs(&self, state: &State) -> Option<Awaited> {
        let new_views = state.pacemaker.new_views.in_view(state.view());
        (new_views.count() < state.committee.quorum()).then_some(Awaited::NewViews)
    }

    /// How long a new leader that lacks nothing waits all the same.
    fn first_proposal_delay(&self, _: &State) -> Option<Duration> {
        None
    }

    /// Is called as a new leader proposes. Returns the timeout certificate for that proposal.
    fn on_first_proposal(&mut self, _: &State) -> Vec<SignedTimeout> {
        Vec::new()
    }

    /// Verifies the timeouts in a proposal for `view`. Returns the highest QC view among them.
    fn verify_timeout_cert(
        &self,
        _: &mut State,
        _view: View,
        timeouts: &[SignedTimeout],
    ) -> Checked<Option<View>> {
        require(timeouts.is_empty(), "its proposal carries timeouts")?;
        Ok(None)
    }

    /// Is called, perhaps repeatedly, when the voting rule refuses `block`.
    fn on_unsafe_proposal(&mut self, _: &mut State, _block: BlockRef) {}

    /// Is called as this replica votes for `block`.
    fn on_vote(&self, _: &mut State, _block: BlockRef) {}

    /// Returns the answer, which is sent if the NACK's QC is valid.
    fn on_receive_nack(&mut self, _: &State, _: ReplicaId, _: &Nack) -> Checked<Option<NoCommit>> {
        Err(Invalid::Malformed("only Wendy has NACKs"))
    }

    /// Returns whether the voting rule has new evidence to consider.
    fn on_receive_no_commit(&self, _: &mut State, _: ReplicaId, _: &NoCommit) -> Checked<bool> {
        Err(Invalid::Malformed("only Wendy has no-commit proofs"))
    }
}

pub(super) struct NewViews;

impl ViewChange for NewViews {}
