//! What every replica does, the leader too: take blocks and certificates in, and commit.

use std::time::Instant;

use bytes::Bytes;

use super::{Action, Handled, Offence, Replica, ledger::KEPT_CHECKPOINTS, require};
use crate::{
    Block, BlockRef, Certificate, Outcome, Proposal, ReplicaId, Statement, signature::Ballot,
};

impl Replica {
    pub(super) fn on_proposal(
        &mut self,
        from: ReplicaId,
        proposal: Proposal,
        encoded: &Bytes,
        now: Instant,
    ) -> Handled {
        let Proposal {
            block,
            proof,
            context,
            timeouts,
            signature,
        } = proposal;
        let (committee, view, parent) = (self.settings.committee, block.view(), block.parent());
        let (leader, tree) = (committee.leader(view), committee.tree(view));
        let source = tree.map_or(Some(leader), |tree| tree.parent(self.id));
        require(Some(from) == source && self.is_well_formed(&block))?;
        let is_second_of_its_view = self
            .tree
            .of_view(view)
            .or(self.waiting.of_view(view))
            .is_some();
        if view <= self.tree.root().view || is_second_of_its_view {
            return Ok(());
        }
        self.verify(leader, Statement::Proposal(block.reference()), &signature)?;
        self.learn(
            Certificate {
                block: parent,
                proof,
            },
            now,
        )?;
        let reported = self.on_timeout_certificate(view, &timeouts)?;

        // The first block of a term may overtake the timeouts that lead there, but not by more.
        if view <= committee.next_term(self.pacemaker.view()) {
            if let Some(tree) = tree {
                self.pass_down(tree, block.reference(), encoded, now);
            }
            let ballot = Ballot {
                block: block.reference(),
                context,
            };
            self.rounds
                .open(ballot, reported, self.pacemaker.view(), now);
            // More than peers keep: what falls out here, a checkpoint makes up for.
            let limit = (KEPT_CHECKPOINTS + 2) * self.settings.checkpoint_interval() + 8;
            self.waiting.trim_to(limit);
            self.waiting.insert(block);
            self.connect_waiting_blocks(now);
        }
        Ok(())
    }

    fn is_well_formed(&self, block: &Block) -> bool {
        let (view, parent) = (block.view(), block.parent().view);
        let opens_a_term = self.settings.committee.starts_term(view) && parent < view;
        let mut requests = block.requests().unwrap_or_default().iter();
        (parent.next() == view || opens_a_term)
            && block.digests().len() <= self.settings.batch
            && requests.all(|request| request.payload.len() <= self.settings.payload)
    }

    /// Verifies a certificate from another replica, and acts on it.
    fn learn(&mut self, certificate: Certificate, now: Instant) -> Handled {
        let Certificate { block, proof } = &certificate;
        if *block != self.highest.block && *block != BlockRef::GENESIS {
            let quorum = self.settings.committee.quorum();
            if !self.scheme.verify_proof(*block, proof, quorum) {
                return Err(Offence::BadSignature);
            }
            self.on_certificate(certificate, now);
        }
        Ok(())
    }

    pub(super) fn learn_if_higher(&mut self, certificate: Certificate, now: Instant) -> Handled {
        if certificate.block.view <= self.highest.block.view {
            return Ok(());
        }
        self.learn(certificate, now)
    }

    /// Acts on a certificate that is known to be valid.
    pub(super) fn on_certificate(&mut self, certificate: Certificate, now: Instant) {
        let block = certificate.block;
        if block.view > self.highest.block.view {
            self.highest = certificate;
            self.pacemaker.on_certified(block.view);
            self.apply_rules(block, now);
        }
    }

    pub(super) fn connect_waiting_blocks(&mut self, now: Instant) {
        while let Some(block) = self.waiting.take_ready(&self.tree, &self.pool) {
            self.catch_up.on_progress();
            self.connect(block, now);
        }
    }

    /// Adds a block whose ancestors and requests are all at hand.
    pub(super) fn connect(&mut self, block: Block, now: Instant) {
        let (reference, parent) = (block.reference(), block.parent());
        self.keep_payloads(&block);
        self.tree.insert(block);
        // Before the vote, which promises that the parent's certificate has moved the lock.
        self.apply_rules(parent, now);
        if reference == self.highest.block {
            self.apply_rules(reference, now);
        }
        self.vote(now);
    }

    fn apply_rules(&mut self, certified: BlockRef, now: Instant) {
        let block = self.tree.get(certified);
        let decided = block.and_then(|block| self.rules.on_certified(block, &self.tree));
        let Some(decided) = decided.filter(|decided| *decided != self.tree.root()) else {
            return;
        };
        for block in self.tree.advance_to(decided) {
            if !block.digests().is_empty() {
                self.leader.news_in = certified.view;
            }
            self.commit(block, now);
        }
        self.waiting.prune(decided);
        self.pacemaker.on_commit();
    }

    fn commit(&mut self, block: Block, now: Instant) {
        self.pool.remove(block.digests());
        if self.settings.announces_requests() {
            self.announcements.on_commit(&block);
        }
        let named = block.digests().len();
        let requests = self.ledger.append(block);
        self.tallies.repeated_requests += (named - requests.len()) as u64;
        let outcome = Outcome(self.ledger.state().chain.fingerprint());
        for request in requests {
            self.executor.execute(request, outcome, now);
        }
        self.report_commit();
    }

    pub(super) fn report_commit(&mut self) {
        let (height, chain) = (self.ledger.state().height, self.ledger.state().chain);
        self.actions.push_back(Action::Committed { height, chain });
    }
}
