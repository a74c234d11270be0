//! A replica of event-driven HotStuff (Yin et al., 2019), in the order and with the names of the
//! paper's Algorithms 4 and 5.
//!
//! | In the paper | Here |
//! |---|---|
//! | createLeaf, update, onCommit, onReceiveProposal, onReceiveVote, onPropose | this file |
//! | updateQCHigh, onBeat, onNextSyncView, onReceiveNewView | this file |
//! | safeNode (the voting rule), lockedQC, the three-chain commit rule | `hotstuff.rs` |
//! | qc_high, vheight, b_exec | `high_qc`, `last_vote` and the root of `tree`, in `State` |
//! | getLeader | [`Committee::leader`](crate::Committee::leader) |
//!
//! `jolteon.rs` and `wendy.rs` replace the rules and the view change of `hotstuff.rs`, and `kauri.rs`
//! and `roast.rs` the way that votes become a quorum certificate (QC). Only the matches in
//! [`rules_for`] and [`Replica::with_rules`] name them.

mod block_tree;
mod executor;
mod hotstuff;
mod jolteon;
mod kauri;
mod latest;
mod ledger;
mod mempool;
mod pacemaker;
mod request_queue;
mod roast;
mod rules;
mod state;
mod status;
mod sync;
mod votes;
mod wendy;

use std::time::Instant;

pub use block_tree::BlockTree;
use bytes::Bytes;
pub use hotstuff::HotStuff;
pub use jolteon::Jolteon;
pub use rules::{Evidence, Rules};
pub use state::Action;
pub use status::{Awaited, Status, Tallies, Wait};
use tracing::{debug, trace};
pub use wendy::Wendy;

use self::{
    executor::Executor,
    hotstuff::{NewViews, Star, ViewChange, Voting},
    state::{Checked, Round, State, require},
    sync::Synchronizer,
};
use crate::{
    Block, BlockContents, BlockRef, ClientId, ClientMessage, Consensus, Message, NewView, Outcome,
    Proposal, QuorumCert, ReplicaId, Settings, Statement, Timeout, View, Vote,
    signature::{Ballot, Signer},
    wire::{self, Wire},
};

/// The rules of `consensus`, as at genesis.
pub fn rules_for(consensus: Consensus) -> Box<dyn Rules> {
    match consensus {
        Consensus::HotStuff => Box::new(HotStuff::default()),
        Consensus::Jolteon => Box::new(Jolteon),
        Consensus::Wendy => Box::new(Wendy::default()),
    }
}

/// One replica, as a state machine.
///
/// Feed it with the `handle_*` methods, call [`Replica::tick`] when no more input is at hand and
/// at its [`Replica::deadline`], and carry out what [`Replica::poll_action`] returns. Messages may
/// be lost, repeated and reordered.
pub struct Replica {
    state: State,
    rules: Box<dyn Rules>,
    view_change: Box<dyn ViewChange>,
    voting: Box<dyn Voting>,
    sync: Synchronizer,
    executor: Executor,
    last_proposed: View,
    /// The view of the QC that last committed requests. The other replicas commit them only once
    /// a proposal has shown them that QC.
    last_commit_qc: Option<View>,
    /// When to propose a batch that is not full.
    batch_deadline: Option<Instant>,
    /// When the wait of [`ViewChange::first_proposal_delay`] ends.
    first_proposal_deadline: Option<Instant>,
}

/// Algorithm 4: event-driven HotStuff.
impl Replica {
    /// createLeaf: a block with the oldest requests that its ancestors do not have, as hashes.
    fn create_leaf(&self, parent: BlockRef, view: View) -> Block {
        let ancestors = self.state.tree.chain(parent);
        let requests = &self.state.mempool.requests;
        let digests = requests.batch(self.state.settings.batch, ancestors);
        Block::from_digests(view, parent, digests)
    }

    /// update: lets the rules move the lock for a block that has a QC, and applies the commit rule.
    fn update(&mut self, certified: BlockRef, now: Instant) {
        let Some(block) = self.state.tree.get(certified) else {
            return;
        };
        let Some(decided) = self.rules.on_certified(block, &self.state.tree) else {
            return;
        };
        if decided == self.state.tree.root() {
            return;
        }
        for block in self.state.tree.advance_to(decided) {
            if !block.digests().is_empty() {
                self.last_commit_qc = Some(certified.view);
            }
            self.on_commit(block, now);
        }
        self.sync.prune(decided);
        self.state.pacemaker.on_commit();
    }

    /// onCommit: executes a block whose parent is committed.
    fn on_commit(&mut self, block: Block, now: Instant) {
        let state = &mut self.state;
        let ordered = block.digests().len();
        trace!(view = block.view().0, requests = ordered, "committed");
        state.mempool.on_commit(&block);
        let requests = state.ledger.append(block);
        state.tallies.repeated_requests += (ordered - requests.len()) as u64;
        let outcome = Outcome(state.ledger.head().chain.fingerprint());
        for request in requests {
            self.executor.execute(request, outcome, now);
        }
        state.report_commit();
    }

    /// onReceiveProposal: verifies a proposal. It continues in [`Self::on_block`] once the block's
    /// ancestors and requests are at hand.
    fn on_receive_proposal(
        &mut self,
        from: ReplicaId,
        proposal: Proposal,
        encoded: &Bytes,
        now: Instant,
    ) -> Checked {
        let committee = self.state.committee;
        let block = proposal.block;
        let view = block.view();
        let source = self.voting.proposal_source(&self.state, view);
        require(source == Some(from), "the sender is not the leader")?;
        self.state.check_form(&block)?;
        let is_stale = view <= self.state.tree.root().view;
        let is_second =
            self.state.tree.in_view(view).is_some() || self.sync.pending_in_view(view).is_some();
        if is_stale || is_second {
            debug!(view = view.0, "ignored a proposal: its view has a block");
            return Ok(());
        }
        let statement = Statement::Proposal(block.reference());
        let leader = committee.leader(view);
        self.state.verify(leader, statement, &proposal.signature)?;
        let justify = QuorumCert {
            block: block.parent(),
            proof: proposal.justify,
        };
        self.state.verify_qc(&justify)?;
        self.update_high_qc(justify, now);

        let state = &mut self.state;
        let timeouts = &proposal.timeouts;
        let reported = self
            .view_change
            .verify_timeout_cert(state, view, timeouts)?;
        // The first block of a term may overtake the timeouts that lead there, but not by more.
        if view > committee.next_term(state.view()) {
            debug!(view = view.0, "ignored a proposal: it is too far ahead");
            return Ok(());
        }
        let ballot = Ballot {
            block: block.reference(),
            context: proposal.context,
        };
        state.open_round(ballot.block, reported);
        self.voting.disseminate(state, ballot, encoded, now);
        self.sync.hold(state, block);
        self.connect_pending_blocks(now);
        Ok(())
    }

    fn connect_pending_blocks(&mut self, now: Instant) {
        while let Some(block) = self.sync.take_ready(&self.state) {
            self.on_block(block, now);
        }
    }

    /// Takes a block whose ancestors and requests are all at hand.
    fn on_block(&mut self, block: Block, now: Instant) {
        let reference = block.reference();
        let parent = block.parent();
        self.state.mempool.keep_payloads(&block);
        self.state.tree.insert(block);
        // Before the vote, which promises that the parent's QC has moved the lock.
        self.update(parent, now);
        if reference == self.state.high_qc.block {
            self.update(reference, now);
        }
        self.vote(now);
    }

    /// Votes for the block of the current view, if there is one and every safety rule allows it.
    fn vote(&mut self, now: Instant) {
        let state = &mut self.state;
        let view = state.view();
        let has_voted_in_view = view <= state.last_vote.view;
        if has_voted_in_view {
            return;
        }
        let Some(block) = state.tree.in_view(view) else {
            return;
        };
        let reference = block.reference();
        if state.pacemaker.has_timed_out() {
            return state.log_refusal(reference, || "this replica has timed out of the view");
        }
        let Some(&Round { reported, .. }) = state.round(reference) else {
            return state.log_refusal(reference, || "the block came without its proposal");
        };
        let is_safe_node = self.rules.may_vote(block, reported);
        if !is_safe_node {
            state.log_refusal(reference, || self.rules.explain_refusal(block, reported));
            return self.view_change.on_unsafe_proposal(state, reference);
        }

        trace!(view = view.0, "voted");
        state.last_vote = reference;
        self.view_change.on_vote(state, reference);
        let vote = self.voting.sign_vote(state, reference);
        if let Some(qc) = self.voting.send_vote(state, vote, now) {
            self.update_high_qc(qc, now);
        }
    }

    /// onReceiveVote: collects a vote, which may complete a QC.
    fn on_receive_vote(&mut self, from: ReplicaId, vote: Vote, now: Instant) -> Checked {
        let state = &mut self.state;
        let view = vote.block.view;
        let collects = state.leads(view.next()) && state.committee.tree(view).is_none();
        require(collects, "this replica is not sent the votes of its view")?;
        let is_valid_attempt = vote.attempt == 0 || state.scheme.needs_context();
        require(is_valid_attempt, "this scheme signs in one attempt")?;
        if let Some(qc) = self.voting.on_receive_vote(state, from, vote, now) {
            self.update_high_qc(qc, now);
        }
        Ok(())
    }

    /// onPropose: extends the block of `high_qc`, and handles the new block as any replica does.
    fn on_propose(&mut self, now: Instant) {
        let view = self.state.view();
        let parent = self.state.high_qc.block;
        let leaf = self.create_leaf(parent, view);
        let requests = leaf.digests().len();
        trace!(view = view.0, parent = parent.view.0, requests, "proposed");

        let state = &mut self.state;
        let mut block = leaf.clone();
        block.complete(|digest| state.mempool.requests.get(digest));
        let mut timeouts = Vec::new();
        if state.follows_view_change() {
            timeouts = self.view_change.on_first_proposal(state);
        }
        let reported = timeouts.iter().map(|timeout| timeout.high_qc_view).max();
        let ballot = Ballot {
            block: block.reference(),
            context: self.voting.signing_context(state, parent),
        };
        let proposal = Message::Proposal(Proposal {
            block: match state.settings.blocks {
                BlockContents::Hashes => leaf,
                BlockContents::Payloads => block.clone(),
            },
            justify: state.high_qc.proof.clone(),
            context: ballot.context.clone(),
            timeouts,
            signature: state.scheme.sign(&Statement::Proposal(ballot.block)),
        });
        state.tallies.proposals += 1;
        state.open_round(ballot.block, reported);
        self.voting
            .disseminate(state, ballot, &proposal.encode(), now);
        self.last_proposed = view;
        self.on_block(block, now);
    }
}

/// Algorithm 5: the pacemaker. Its timer and its counts of timeouts are in `pacemaker.rs`.
impl Replica {
    /// updateQCHigh, for a QC that is known to be valid.
    fn update_high_qc(&mut self, qc: QuorumCert, now: Instant) {
        let block = qc.block;
        if block.view > self.state.high_qc.block.view {
            trace!(view = block.view.0, "new high QC");
            self.state.high_qc = qc;
            self.state.pacemaker.on_qc(block.view);
            self.update(block, now);
        }
    }

    /// updateQCHigh, for a QC from another replica. Only a higher one is worth verifying.
    fn on_receive_qc(&mut self, qc: QuorumCert, now: Instant) -> Checked {
        if qc.block.view > self.state.high_qc.block.view {
            self.state.verify_qc(&qc)?;
            self.update_high_qc(qc, now);
        }
        Ok(())
    }

    /// onBeat: proposes if this replica leads and has no reason to wait. Returns whether it did.
    fn on_beat(&mut self, now: Instant) -> bool {
        let batch_deadline = self.batch_deadline.take();
        let first_proposal_deadline = self.first_proposal_deadline.take();
        if !self.should_propose() {
            return false;
        }
        if let Some(delay) = self.view_change.first_proposal_delay(&self.state) {
            let deadline = first_proposal_deadline.unwrap_or(now + delay);
            if now < deadline {
                self.first_proposal_deadline = Some(deadline);
                return false;
            }
        } else {
            let deadline = batch_deadline.unwrap_or(now + self.state.settings.batch_wait);
            if now < deadline && self.state.should_wait_for_batch() {
                self.batch_deadline = Some(deadline);
                return false;
            }
        }
        self.on_propose(now);
        true
    }

    fn should_propose(&self) -> bool {
        let state = &self.state;
        let parent = state.high_qc.block;
        let may_propose = state.leads(state.view())
            && self.last_proposed < state.view()
            && state.tree.contains(parent);
        if !may_propose {
            return false;
        }
        if state.follows_view_change() {
            return self.view_change.first_proposal_needs(state).is_none();
        }
        state.has_uncommitted_requests() || self.last_commit_qc == Some(parent.view)
    }

    /// onNextSyncView: enters the term that `view` starts, and sends `high_qc` to its leader.
    fn on_next_sync_view(&mut self, view: View) {
        let state = &mut self.state;
        state.enter_term(view);
        let new_view = self.view_change.new_view_message(state, view);
        if !state.leads(view) {
            state.send(state.committee.leader(view), &new_view);
        }
    }

    /// onReceiveNewView.
    fn on_receive_new_view(&mut self, from: ReplicaId, new_view: NewView, now: Instant) -> Checked {
        let state = &self.state;
        let view = new_view.view;
        let high_qc_view = new_view.high_qc.block.view;
        let opens_own_term = state.committee.starts_term(view) && state.leads(view);
        require(opens_own_term, "this replica opens no term in its view")?;
        require(high_qc_view < view, "its QC is not from an earlier view")?;
        if view < state.view() || !state.pacemaker.new_views.is_newer(from, view) {
            return Ok(());
        }
        self.view_change.verify_new_view(state, from, &new_view)?;
        self.on_receive_qc(new_view.high_qc, now)?;
        let new_views = &mut self.state.pacemaker.new_views;
        new_views.record(from, view, (high_qc_view, new_view.signature));

        // An honest replica is in that view, so a quorum has timed out, and its timeouts were lost.
        let has_honest_sender = new_views.in_view(view).count() > self.state.committee.faults();
        if has_honest_sender && view > self.state.view() {
            self.on_next_sync_view(view);
        }
        Ok(())
    }

    /// Times out if the view timer has expired, and votes if a view change has allowed that.
    fn poll_view_timer(&mut self, now: Instant) {
        let state = &mut self.state;
        let has_work = state.has_uncommitted_requests()
            || state.mempool.missing_payloads() > 0
            || self.sync.gap(state, state.high_qc.block).is_some();
        if let Some(failed) = state.pacemaker.poll_timer(has_work, now) {
            self.local_timeout(self.view_change.timeout_horizon(&self.state, failed));
            self.count_timeouts();
        }
        self.vote(now);
        if let Some((next_leader, vote)) = self.state.pacemaker.poll_probe(now) {
            self.state.send(next_leader, &Message::Vote(vote));
        }
    }

    /// Stops voting in all views up to `view`, and tells every replica.
    fn local_timeout(&mut self, view: View) {
        let view = self.state.pacemaker.time_out(view);
        let high_qc = self.view_change.timeout_qc(&self.state);
        let timeout = self.state.sign_timeout(view, high_qc);
        self.state.broadcast(&timeout);
    }

    fn on_receive_timeout(&mut self, from: ReplicaId, timeout: Timeout, now: Instant) -> Checked {
        let view = timeout.view;
        let senders_qc_view = timeout.high_qc.as_ref().map(|qc| qc.block.view);
        let is_needed = self.view_change.needs_timeout(&self.state, &timeout)?;
        if is_needed && self.state.pacemaker.timeouts.is_newer(from, view) {
            let high_qc_view = senders_qc_view.unwrap_or_default();
            let statement = Statement::Timeout(view, high_qc_view);
            self.state.verify(from, statement, &timeout.signature)?;
            if let Some(qc) = timeout.high_qc {
                self.on_receive_qc(qc, now)?;
            }
            let timeouts = &mut self.state.pacemaker.timeouts;
            timeouts.record(from, view, (high_qc_view, timeout.signature));
            self.count_timeouts();
        }
        let own_qc_view = self.state.high_qc.block.view;
        // If this replica has timed out too, its own timeout carries its QC.
        let lacks_qc = senders_qc_view.is_some_and(|view| view < own_qc_view)
            && !self.state.pacemaker.has_timed_out();
        if view <= own_qc_view || lacks_qc {
            self.state.send_high_qc(from);
        }
        Ok(())
    }

    /// Joins f + 1 replicas that have timed out, and follows a quorum of them to the next term.
    fn count_timeouts(&mut self) {
        if let Some(view) = self.state.pacemaker.timeout_to_join() {
            debug!(view = view.0, "joined the timeouts of f + 1 replicas");
            let state = &self.state;
            let horizon = self.view_change.timeout_horizon(state, state.view());
            self.local_timeout(view.max(horizon));
        }
        if let Some(view) = self.state.pacemaker.term_to_enter() {
            self.on_next_sync_view(view);
        }
        self.view_change.on_timeouts(&self.state);
    }
}

/// Inputs and outputs.
impl Replica {
    /// A replica at genesis.
    ///
    /// # Panics
    ///
    /// If the protocol is Wendy and `signer` has no keys for view differences, or if the committee
    /// has trees and the scheme's votes need a context.
    pub fn new(id: ReplicaId, settings: Settings, signer: Signer) -> Self {
        Self::with_rules(id, settings, signer, rules_for(settings.consensus))
    }

    /// The same, with rules of the caller's own.
    pub fn with_rules(
        id: ReplicaId,
        settings: Settings,
        signer: Signer,
        rules: Box<dyn Rules>,
    ) -> Self {
        let committee = &settings.committee;
        let view_change: Box<dyn ViewChange> = match rules.evidence() {
            Evidence::Nothing => Box::new(NewViews),
            Evidence::TimeoutCertificate => Box::new(jolteon::TimeoutCerts::default()),
            Evidence::NoCommitProof => {
                let keys = signer.differences.expect("no-commit proofs need keys");
                Box::new(wendy::NoCommitProofs::new(keys))
            }
        };
        let voting: Box<dyn Voting> = match (committee.has_trees(), signer.scheme.needs_context()) {
            (false, false) => Box::new(Star),
            (false, true) => Box::new(roast::Roast::new(committee)),
            (true, false) => Box::new(kauri::Kauri::default()),
            (true, true) => panic!("votes that need a context cannot be aggregated in a tree"),
        };
        Self {
            state: State::new(id, settings, signer.scheme),
            rules,
            view_change,
            voting,
            sync: Synchronizer::new(committee),
            executor: Executor::new(&settings),
            last_proposed: View(0),
            last_commit_qc: None,
            batch_deadline: None,
            first_proposal_deadline: None,
        }
    }

    /// Handles any bytes that another replica sent.
    pub fn handle_message(&mut self, from: ReplicaId, message: Bytes, now: Instant) {
        if let Err(invalid) = self.dispatch(from, message, now) {
            self.state.reject(from, invalid);
        }
    }

    fn dispatch(&mut self, from: ReplicaId, encoded: Bytes, now: Instant) -> Checked {
        let state = &mut self.state;
        let is_peer = from != state.id && from.index() < state.committee.size();
        require(is_peer, "the sender is not another replica")?;
        state.pacemaker.on_message(from);
        match Message::decode(encoded.clone())? {
            Message::Proposal(proposal) => {
                self.on_receive_proposal(from, proposal, &encoded, now)?
            }
            Message::Vote(vote) => self.on_receive_vote(from, vote, now)?,
            Message::Timeout(timeout) => self.on_receive_timeout(from, timeout, now)?,
            Message::NewView(new_view) => self.on_receive_new_view(from, new_view, now)?,
            Message::Certificate(qc) => self.on_receive_qc(qc, now)?,

            Message::Fetch { tip, above } => sync::on_receive_fetch(state, from, tip, above)?,
            Message::Blocks(blocks) => {
                if self.sync.on_receive_blocks(state, blocks)? {
                    self.connect_pending_blocks(now);
                    self.sync.schedule_fetch(from, now);
                }
            }
            Message::Checkpoints(report) => {
                if self.sync.on_receive_checkpoints(state, from, report, now)? {
                    self.connect_pending_blocks(now);
                    self.sync.schedule_fetch(from, now);
                }
            }

            Message::SignAgain(ask) => {
                if let Some(qc) = self.voting.on_receive_sign_again(state, from, ask, now)? {
                    self.update_high_qc(qc, now);
                }
            }
            Message::Aggregate(sum) => {
                if let Some(qc) = self.voting.on_receive_aggregate(state, from, sum, now)? {
                    self.update_high_qc(qc, now);
                }
            }
            Message::Nack(nack) => {
                if let Some(proof) = self.view_change.on_receive_nack(state, from, &nack)? {
                    self.on_receive_qc(nack.high_qc, now)?;
                    self.state.send(from, &Message::NoCommit(proof));
                }
            }
            Message::NoCommit(proof) => {
                if self.view_change.on_receive_no_commit(state, from, &proof)? {
                    self.vote(now);
                }
            }
        }
        Ok(())
    }

    /// Handles any bytes that a client sent.
    pub fn handle_request(&mut self, from: ClientId, message: Bytes, _now: Instant) {
        if let Err(invalid) = self.on_receive_request(from, message) {
            self.state.reject(from, invalid);
        }
    }

    fn on_receive_request(&mut self, from: ClientId, encoded: Bytes) -> Checked {
        let state = &mut self.state;
        let message = ClientMessage::decode(encoded)?;
        let is_reminder = matches!(message, ClientMessage::Reminder(_));
        let (ClientMessage::Request(request) | ClientMessage::Reminder(request)) = message;
        require(request.client == from, "it names another client")?;
        let fits = request.payload.len() <= state.settings.payload;
        require(fits, "its payload is too large")?;
        if state.ledger.head().would_execute(&request) {
            state.mempool.insert(request);
        } else if is_reminder && state.ledger.head().has_executed(&request) {
            self.executor.reply_again(request);
        }
        Ok(())
    }

    /// Does what the input so far and the time call for.
    pub fn tick(&mut self, now: Instant) {
        self.connect_pending_blocks(now);
        while let Some(qc) = self.voting.poll_timers(&mut self.state, now) {
            self.update_high_qc(qc, now);
        }
        self.poll_view_timer(now);
        while self.on_beat(now) {
            // In a committee of one, each proposal ends its view.
        }
        // The view that this has led to needs its timer.
        self.poll_view_timer(now);
        self.sync.fetch_missing(&mut self.state, now);
        self.state.request_payloads();
        let replies = std::iter::from_fn(|| self.executor.pop_reply(now));
        for (to, message) in wire::encode_replies(replies) {
            self.state.actions.push_back(Action::Reply { to, message });
        }
    }

    /// When to tick again if no input comes. It is valid from one tick to the next input.
    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.state.pacemaker.deadline(),
            self.batch_deadline,
            self.first_proposal_deadline,
            self.voting.deadline(&self.state),
            self.sync.deadline(),
            self.executor.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// The next thing for the caller to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.state.actions.pop_front()
    }

    /// Computes ahead of time what the next vote needs. Call it once the actions are carried out.
    pub fn preprocess(&mut self) {
        self.state.scheme.preprocess();
    }

    /// The settings that this replica runs with.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// Whether it has used all its presignatures, and can never vote again.
    pub fn is_exhausted(&self) -> bool {
        self.state.scheme.is_exhausted()
    }

    pub(crate) fn high_qc_view(&self) -> View {
        self.state.high_qc.block.view
    }

    /// Whether it would propose now if its batch were full.
    pub(crate) fn is_batching(&self) -> bool {
        self.batch_deadline.is_some()
    }

    /// Its view, its height, its counters, and the messages that it waits for.
    pub fn status(&self) -> Status {
        let state = &self.state;
        let view = state.view();
        let mut waits = Vec::new();
        let mut wait = |awaited, view, from| {
            waits.push(Wait {
                awaited,
                view,
                from,
            })
        };
        let proposal_view = state.last_vote.view.next().max(view);
        if !state.leads(proposal_view) {
            let leader = state.committee.leader(proposal_view);
            wait(Awaited::Proposal, proposal_view, vec![leader]);
        } else if state.last_vote.view == view {
            let members = state.committee.members();
            let missing = members.filter(|id| !self.voting.has_vote_of(state, *id));
            wait(Awaited::Votes, view, missing.collect());
        } else if state.follows_view_change()
            && self.view_change.first_proposal_needs(state) == Some(Awaited::NewViews)
        {
            let missing = state.pacemaker.new_views.behind(view);
            wait(Awaited::NewViews, view, missing);
        }
        if state.pacemaker.has_timed_out() {
            let missing = state.pacemaker.timeouts.behind(view);
            wait(Awaited::Timeouts, view, missing);
        }
        Status {
            view,
            height: state.ledger.head().height,
            certificate_bytes: Some(state.high_qc.proof.bytes()).filter(|bytes| *bytes > 0),
            bad_voters: state.votes.bad_voters.iter().copied().collect(),
            waits,
            tallies: state.tallies,
        }
    }
}
