//! A replica: the machinery around the consensus rules.
//!
//! This file holds its state and its inputs and outputs. The work is in one file for each role:
//! `leader` proposes; `follower` takes blocks in and commits; `voter` votes; `collector` makes
//! certificates in a star, and `relay` in a tree; `view_change` replaces a leader, for Jolteon
//! with `timeout_certificate` and for Wendy with `no_commit`; `handover` tells whether the next
//! leader has failed; `catch_up` fetches missing blocks, and `announcements` missing payloads.

mod announcements;
mod ballot_box;
mod catch_up;
mod collector;
mod executor;
mod follower;
mod handover;
mod latest;
mod leader;
mod ledger;
mod no_commit;
mod pacemaker;
mod pool;
mod relay;
mod rounds;
mod status;
mod timeout_certificate;
mod tree;
mod view_change;
mod voter;
mod waiting;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use bytes::Bytes;
pub use status::{Awaited, Status, Tallies, Wait};
pub use tree::BlockTree;

use self::{
    announcements::Announcements, catch_up::CatchUp, collector::Collector, executor::Executor,
    handover::Handover, leader::Leader, ledger::Ledger, pacemaker::Pacemaker, pool::Pool,
    relay::Relay, rounds::Rounds, waiting::WaitingBlocks,
};
use crate::{
    BlockRef, Certificate, Checkpoint, ClientId, ClientMessage, Digest, Message, ReplicaId,
    Settings, Statement, View,
    rules::{Evidence, Rules},
    signature::{Ballot, DifferenceScheme, Scheme, Signer},
    wire::{self, Wire},
};

/// What a replica wants done.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Send a [`Message`] to another replica.
    Send {
        /// The replica.
        to: ReplicaId,
        /// The encoded message.
        message: Bytes,
    },
    /// Send an encoded [`Message`] to all other replicas.
    Broadcast(Bytes),
    /// Send a [`Reply`](crate::Reply) or a [`Want`](crate::Want) to a client.
    Reply {
        /// The client.
        to: ClientId,
        /// The encoded message.
        message: Bytes,
    },
    /// Note that the committed chain has grown. After a checkpoint is adopted, heights skip.
    Committed {
        /// Its length in blocks.
        height: u64,
        /// Its rolling hash, which all honest replicas have at this height.
        chain: Digest,
    },
}

/// Why a message is dropped. One that merely comes late is no offence.
enum Offence {
    Malformed,
    BadSignature,
}

type Handled = Result<(), Offence>;

fn require(well_formed: bool) -> Handled {
    well_formed.then_some(()).ok_or(Offence::Malformed)
}

/// One replica, as a state machine.
///
/// Feed it with the `handle_*` methods, call [`Replica::tick`] when no more input is at hand and
/// at its [`Replica::deadline`], and carry out what [`Replica::poll_action`] gives. Messages may
/// be lost, repeated and reordered.
pub struct Replica {
    id: ReplicaId,
    settings: Settings,
    scheme: Box<dyn Scheme>,
    /// If the rules have no-commit proofs.
    differences: Option<Box<dyn DifferenceScheme>>,
    rules: Box<dyn Rules>,
    /// The certificate of the highest view.
    highest: Certificate,
    /// The last block voted for.
    voted: BlockRef,
    handover: Option<Handover>,
    rounds: Rounds,
    pacemaker: Pacemaker,
    pool: Pool,
    announcements: Announcements,
    waiting: WaitingBlocks,
    tree: BlockTree,
    ledger: Ledger,
    executor: Executor,
    leader: Leader,
    collector: Collector,
    /// For this view, and for the next term's first if its leader is early.
    relays: BTreeMap<View, Relay>,
    catch_up: CatchUp,
    tallies: Tallies,
    actions: VecDeque<Action>,
}

impl Replica {
    /// A replica at genesis.
    ///
    /// # Panics
    ///
    /// If the protocol is Wendy, and `signer` has no keys for view differences.
    pub fn new(id: ReplicaId, settings: Settings, signer: Signer) -> Self {
        Self::with_rules(id, settings, signer, settings.consensus.rules())
    }

    /// The same, with rules of the caller's own.
    pub fn with_rules(
        id: ReplicaId,
        settings: Settings,
        signer: Signer,
        rules: Box<dyn Rules>,
    ) -> Self {
        let genesis = Checkpoint::genesis(settings.clients);
        let has_proofs = rules.evidence() == Evidence::NoCommitProof;
        assert!(
            signer.differences.is_some() || !has_proofs,
            "no-commit proofs need their keys"
        );
        Self {
            id,
            settings,
            scheme: signer.scheme,
            differences: signer.differences.filter(|_| has_proofs),
            rules,
            highest: Certificate::genesis(),
            voted: BlockRef::GENESIS,
            handover: None,
            rounds: Rounds::default(),
            collector: Collector::new(&settings.committee),
            relays: BTreeMap::new(),
            pacemaker: Pacemaker::new(settings.committee, settings.view_timeout),
            pool: Pool::new(settings.pool_limit()),
            announcements: Announcements::default(),
            waiting: WaitingBlocks::default(),
            tree: BlockTree::new(genesis.block),
            ledger: Ledger::new(genesis, settings.checkpoint_interval()),
            executor: Executor::new(&settings),
            leader: Leader::new(&settings.committee),
            catch_up: CatchUp::new(&settings.committee),
            tallies: Tallies::default(),
            actions: VecDeque::new(),
        }
    }

    /// The settings that this replica runs with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes whatever another replica sent.
    pub fn handle_message(&mut self, from: ReplicaId, message: Bytes, now: Instant) {
        let handled = self.dispatch(from, message, now);
        self.count(handled);
    }

    /// Takes whatever a client sent.
    pub fn handle_request(&mut self, from: ClientId, message: Bytes, _now: Instant) {
        let handled = self.admit_request(from, message);
        self.count(handled);
    }

    /// Does what the input so far and the time call for.
    pub fn tick(&mut self, now: Instant) {
        self.connect_waiting_blocks(now);
        self.run_vote_timer(now);
        self.run_relay_timers(now);
        self.run_view_timer(now);
        while self.propose(now) {
            // In a committee of one, each proposal ends its view.
        }
        // Whatever view this has led to needs its timer.
        self.run_view_timer(now);
        self.fetch_what_is_missing(now);
        self.ask_for_payloads();
        let replies = wire::encode_replies(std::iter::from_fn(|| self.executor.pop_done(now)));
        self.actions
            .extend(replies.map(|(to, message)| Action::Reply { to, message }));
    }

    /// When to tick again if no input comes. It holds from one tick to the next input.
    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.pacemaker.deadline(),
            self.probe_deadline(),
            self.leader.batch_deadline,
            self.leader.opening_deadline,
            self.collector.waits.map(|(_, until)| until),
            self.relays
                .values()
                .filter_map(|relay| relay.deadline)
                .min(),
            self.catch_up.deadline(),
            self.executor.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Does ahead of time what its next vote will need. Call it once the actions are carried out.
    pub fn preprocess(&mut self) {
        self.scheme.preprocess();
    }

    /// Gives the next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn dispatch(&mut self, from: ReplicaId, message: Bytes, now: Instant) -> Handled {
        require(from != self.id && from.index() < self.settings.committee.size())?;
        if let Some(handover) = &mut self.handover {
            handover.on_message(from);
        }
        match Message::decode(message.clone()).map_err(|_| Offence::Malformed)? {
            Message::Proposal(proposal) => self.on_proposal(from, proposal, &message, now),
            Message::Vote(vote) => self.on_vote(from, vote, now),
            Message::SignAgain {
                block,
                attempt,
                context,
            } => self.on_sign_again(from, Ballot { block, context }, attempt, now),
            Message::Aggregate(sum) => self.on_aggregate(from, sum, now),
            Message::Timeout {
                view,
                certificate,
                signature,
            } => self.on_timeout(from, view, certificate, signature, now),
            Message::NewView {
                view,
                certificate,
                signature,
            } => self.on_new_view(from, view, certificate, signature, now),
            Message::Nack { view, certificate } => self.on_nack(from, view, certificate, now),
            Message::NoCommit {
                view,
                claims,
                signature,
            } => self.on_no_commit(from, view, &claims, &signature, now),
            Message::Certificate(certificate) => self.learn_if_higher(certificate, now),
            Message::Fetch { tip, above } => self.on_fetch(from, tip, above),
            Message::Blocks(blocks) => self.on_blocks(from, blocks, now),
            Message::Checkpoints {
                checkpoints,
                signature,
            } => self.on_checkpoints(from, checkpoints, &signature, now),
        }
    }

    fn admit_request(&mut self, from: ClientId, message: Bytes) -> Handled {
        let message = ClientMessage::decode(message).map_err(|_| Offence::Malformed)?;
        let is_reminder = matches!(message, ClientMessage::Reminder(_));
        let (ClientMessage::Request(request) | ClientMessage::Reminder(request)) = message;
        require(request.client == from && request.payload.len() <= self.settings.payload)?;
        if self.ledger.state().would_execute(&request) {
            if self.settings.announces_requests() {
                self.admit_announced(request);
            } else {
                self.pool.insert(request.digest(), request);
            }
        } else if is_reminder && self.ledger.state().has_executed(&request) {
            self.executor.remind(request);
        }
        Ok(())
    }

    fn count(&mut self, handled: Handled) {
        match handled {
            Ok(()) => {}
            Err(Offence::Malformed) => self.tallies.malformed += 1,
            Err(Offence::BadSignature) => self.tallies.bad_signatures += 1,
        }
    }

    fn verify(&self, signer: ReplicaId, statement: Statement, signature: &[u8]) -> Handled {
        let valid = self.scheme.verify(signer, &statement, signature);
        valid.then_some(()).ok_or(Offence::BadSignature)
    }

    fn send(&mut self, to: ReplicaId, message: &Message) {
        let message = message.encode();
        self.actions.push_back(Action::Send { to, message });
    }

    fn broadcast(&mut self, message: &Message) {
        self.actions.push_back(Action::Broadcast(message.encode()));
    }

    /// Whether some request is at hand that is not committed.
    fn has_work(&self) -> bool {
        let mut uncommitted = self.tree.chain(self.highest.block);
        self.pool.len() > 0 || uncommitted.any(|block| !block.digests().is_empty())
    }
}
