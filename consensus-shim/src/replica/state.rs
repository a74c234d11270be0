//! The state that all parts of a replica share, and its outputs.

use std::{
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    fmt::Display,
};

use bytes::Bytes;
use tracing::debug;

use super::{
    block_tree::BlockTree, ledger::Ledger, mempool::Mempool, pacemaker::Pacemaker, status::Tallies,
    votes::Votes,
};
use crate::{
    Block, BlockRef, Checkpoint, ClientId, Committee, Digest, Message, NewView, QuorumCert,
    ReplicaId, Settings, Statement, Timeout, View, Want,
    signature::Scheme,
    wire::{Wire, WireError},
};

/// What a replica asks its caller to do.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// Send a [`Reply`](crate::Reply) or a [`Want`] to a client.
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

/// Why a message is rejected. One that is merely late is ignored instead.
#[derive(Debug, thiserror::Error)]
pub(super) enum Invalid {
    #[error("{0}")]
    Undecodable(#[from] WireError),
    #[error("{0}")]
    Malformed(&'static str),
    #[error("a signature does not verify")]
    BadSignature,
}

pub(super) type Checked<T = ()> = Result<T, Invalid>;

pub(super) fn require(condition: bool, reason: &'static str) -> Checked {
    condition.then_some(()).ok_or(Invalid::Malformed(reason))
}

/// Rejects a message unless its signature or its QC has verified.
pub(super) fn require_verified(is_valid: bool) -> Checked {
    is_valid.then_some(()).ok_or(Invalid::BadSignature)
}

/// A proposal that this replica may vote for.
pub(super) struct Round {
    pub block: BlockRef,
    /// The view of the highest QC in the leader's evidence, once it has shown any.
    pub reported: Option<View>,
}

pub(super) struct State {
    pub id: ReplicaId,
    pub settings: Settings,
    pub committee: Committee,
    pub scheme: Box<dyn Scheme>,
    /// qc_high: the QC of the highest view.
    pub high_qc: QuorumCert,
    /// The last block voted for. Its view is the paper's vheight.
    pub last_vote: BlockRef,
    /// For the current view, and for the next term's first if its leader is early.
    pub rounds: BTreeMap<View, Round>,
    /// V: the votes received as a leader.
    pub votes: Votes,
    pub pacemaker: Pacemaker,
    pub mempool: Mempool,
    pub tree: BlockTree,
    pub ledger: Ledger,
    pub tallies: Tallies,
    pub actions: VecDeque<Action>,
    last_refused: Cell<BlockRef>,
}

impl State {
    pub fn new(id: ReplicaId, settings: Settings, scheme: Box<dyn Scheme>) -> Self {
        let genesis = Checkpoint::genesis(settings.clients);
        Self {
            id,
            settings,
            committee: settings.committee,
            scheme,
            high_qc: QuorumCert::genesis(),
            last_vote: BlockRef::GENESIS,
            rounds: BTreeMap::new(),
            votes: Votes::new(&settings.committee),
            pacemaker: Pacemaker::new(settings.committee, settings.view_timeout),
            mempool: Mempool::new(&settings),
            tree: BlockTree::new(genesis.block),
            ledger: Ledger::new(genesis, settings.checkpoint_interval()),
            tallies: Tallies::default(),
            actions: VecDeque::new(),
            last_refused: Cell::default(),
        }
    }

    pub fn view(&self) -> View {
        self.pacemaker.view()
    }

    pub fn leads(&self, view: View) -> bool {
        self.committee.leader(view) == self.id
    }

    /// Whether the view before the current one has no QC.
    pub fn follows_view_change(&self) -> bool {
        self.high_qc.block.view.next() < self.view()
    }

    pub fn enter_term(&mut self, view: View) {
        debug!(view = view.0, leader = %self.committee.leader(view), "changed view");
        self.pacemaker.change_view(view);
        self.tallies.view_changes += 1;
    }

    pub fn open_round(&mut self, block: BlockRef, reported: Option<View>) {
        self.rounds.insert(block.view, Round { block, reported });
        self.rounds.retain(|view, _| *view >= self.pacemaker.view());
    }

    pub fn round(&self, block: BlockRef) -> Option<&Round> {
        let round = self.rounds.get(&block.view);
        round.filter(|round| round.block == block)
    }

    pub fn has_uncommitted_requests(&self) -> bool {
        let mut uncommitted = self.tree.chain(self.high_qc.block);
        self.mempool.requests.len() > 0 || uncommitted.any(|block| !block.digests().is_empty())
    }

    /// False if the batch is full, and while empty blocks flush the pipeline and nothing new comes.
    pub fn should_wait_for_batch(&self) -> bool {
        let uncommitted = self.tree.chain(self.high_qc.block);
        let proposed: usize = uncommitted.map(|block| block.digests().len()).sum();
        let unproposed = self.mempool.requests.len().saturating_sub(proposed);
        let parent = self.tree.get(self.high_qc.block);
        let is_flushing = unproposed == 0 && parent.is_some_and(|it| it.digests().is_empty());
        unproposed < self.settings.batch && !is_flushing
    }

    pub fn check_form(&self, block: &Block) -> Checked {
        let view = block.view();
        let qc_view = block.parent().view;
        let opens_term = self.committee.starts_term(view) && qc_view < view;
        let follows_its_qc = qc_view.next() == view;
        require(follows_its_qc || opens_term, "its block skips a view")?;
        let mut requests = block.requests().unwrap_or_default().iter();
        let fits = block.digests().len() <= self.settings.batch
            && requests.all(|request| request.payload.len() <= self.settings.payload);
        require(fits, "its block is too large")
    }

    pub fn verify(&self, signer: ReplicaId, statement: Statement, signature: &[u8]) -> Checked {
        require_verified(self.scheme.verify(signer, &statement, signature))
    }

    pub fn verify_qc(&self, QuorumCert { block, proof }: &QuorumCert) -> Checked {
        let is_known = *block == self.high_qc.block || *block == BlockRef::GENESIS;
        let quorum = self.committee.quorum();
        require_verified(is_known || self.scheme.verify_proof(*block, proof, quorum))
    }

    /// Each tick reconsiders a refused block, but only the first refusal is logged.
    pub fn log_refusal<R: Display>(&self, block: BlockRef, reason: impl FnOnce() -> R) {
        if self.last_refused.replace(block) != block {
            debug!(view = block.view.0, "refused to vote: {}", reason());
        }
    }

    pub fn reject(&mut self, from: impl Display, invalid: Invalid) {
        debug!(%from, "rejected a message: {invalid}");
        match invalid {
            Invalid::BadSignature => self.tallies.bad_signatures += 1,
            Invalid::Undecodable(_) | Invalid::Malformed(_) => self.tallies.malformed += 1,
        }
    }

    /// This replica's timeout, which its pacemaker counts too. It must cast no more votes up to `view`.
    pub fn sign_timeout(&mut self, view: View, high_qc: Option<QuorumCert>) -> Message {
        let high_qc_view = high_qc.as_ref().map_or(View(0), |qc| qc.block.view);
        let signature = self.scheme.sign(&Statement::Timeout(view, high_qc_view));
        let report = (high_qc_view, signature.clone());
        self.pacemaker.timeouts.record(self.id, view, report);
        Message::Timeout(Timeout {
            view,
            high_qc,
            signature,
        })
    }

    /// This replica's new-view message, which its pacemaker counts too if it leads `view`.
    pub fn new_view(&mut self, view: View, signature: Bytes) -> Message {
        if self.leads(view) {
            let report = (self.high_qc.block.view, signature.clone());
            self.pacemaker.new_views.record(self.id, view, report);
        }
        Message::NewView(NewView {
            view,
            high_qc: self.high_qc.clone(),
            signature,
        })
    }

    pub fn send(&mut self, to: ReplicaId, message: &Message) {
        let message = message.encode();
        self.actions.push_back(Action::Send { to, message });
    }

    pub fn broadcast(&mut self, message: &Message) {
        self.actions.push_back(Action::Broadcast(message.encode()));
    }

    pub fn send_high_qc(&mut self, to: ReplicaId) {
        self.send(to, &Message::Certificate(self.high_qc.clone()));
    }

    /// Asks the clients for the payloads that this replica lacks, if it is to propose them.
    pub fn request_payloads(&mut self) {
        if self.mempool.missing_payloads() == 0 {
            return;
        }
        let mut proposers = self.committee.proposers(self.view());
        if !proposers.any(|proposer| proposer == self.id) {
            return;
        }
        while let Some((sequence, to)) = self.mempool.next_payload_to_request() {
            let message = Want { sequence }.encode();
            self.actions.push_back(Action::Reply { to, message });
        }
    }

    pub fn report_commit(&mut self) {
        let Checkpoint { height, chain, .. } = *self.ledger.head();
        self.actions.push_back(Action::Committed { height, chain });
    }
}
