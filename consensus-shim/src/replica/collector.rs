//! How the next leader makes a certificate of the votes that come to it in a star.
//!
//! Where votes need a context, a view can take several attempts, much as in ROAST (Ruffing et
//! al., 2022). Every replica answers each with an offer for the next. When a quorum has answered
//! and those who were asked to sign have not all done so, others are asked.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    Handled, Replica,
    ballot_box::{BallotBox, Check},
    require,
};
use crate::{
    BlockRef, Certificate, Committee, Message, Proof, ReplicaId, Verification, Vote,
    signature::Ballot,
};

/// Signers get as long again as the view has taken so far, but no less than this.
const LEAST_PATIENCE: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Collector {
    pub votes: BallotBox,
    /// The block whose missing votes are waited for, and until when.
    pub waits: Option<(BlockRef, Instant)>,
    /// The attempt that made the last certificate. Its offers are for the next proposal.
    last_success: Option<(BlockRef, u8)>,
}

impl Collector {
    pub fn new(committee: &Committee) -> Self {
        Self {
            votes: BallotBox::new(committee),
            waits: None,
            last_success: None,
        }
    }

    /// Whether the wait for `block`, which begins with the first call, is over.
    fn has_waited(&mut self, block: BlockRef, time: Duration, now: Instant) -> bool {
        self.waits.take_if(|(awaited, _)| *awaited != block);
        self.waits.get_or_insert((block, now + time)).1 <= now
    }
}

impl Replica {
    pub(super) fn on_vote(&mut self, from: ReplicaId, vote: Vote, now: Instant) -> Handled {
        let (committee, block, attempt) = (self.settings.committee, vote.block, vote.attempt);
        require(
            committee.leader(block.view.next()) == self.id && committee.tree(block.view).is_none(),
        )?;
        require(attempt == 0 || self.scheme.needs_context())?;
        let is_probe =
            committee.starts_term(block.view.next()) && self.collector.votes.has(from, &vote);
        if is_probe {
            // Any answer shows the voter that this leader is alive.
            self.send(from, &Message::Certificate(self.highest.clone()));
            return Ok(());
        }
        let check = if from == self.id {
            Check::Good
        } else {
            Check::Pending
        };
        if block.view <= self.highest.block.view || !self.collector.votes.insert(from, vote, check)
        {
            return Ok(());
        }
        // Votes for later views cost nothing until there is a quorum of them.
        let is_due = block.view == self.pacemaker.view()
            && (self.settings.verification == Verification::Each
                || self.collector.votes.is_culprit(from));
        if let Some((ballot, _)) = self
            .ballot(block)
            .filter(|(_, open)| is_due && *open == attempt)
        {
            self.check_vote(from, &ballot);
        }
        self.count_votes(block, now);
        Ok(())
    }

    pub(super) fn run_vote_timer(&mut self, now: Instant) {
        let view = self.pacemaker.view();
        self.collector.waits.take_if(|(block, _)| block.view < view);
        if let Some((block, _)) = self.collector.waits.filter(|(_, until)| *until <= now) {
            self.count_votes(block, now);
            self.collector.waits.take_if(|(_, until)| *until <= now);
        }
    }

    /// The context for a proposal on top of `parent`. It is empty if the offers are missing.
    pub(super) fn next_context(&mut self, parent: BlockRef) -> Bytes {
        let success = self
            .collector
            .last_success
            .take()
            .filter(|(block, _)| *block == parent);
        success
            .and_then(|(block, attempt)| self.context_from(block, attempt))
            .unwrap_or_default()
    }

    /// What the votes for `block` are being cast on, and in which attempt, if that is known.
    fn ballot(&self, block: BlockRef) -> Option<(Ballot, u8)> {
        match self.scheme.needs_context() {
            true => self
                .rounds
                .of(block)
                .map(|round| (round.ballot.clone(), round.attempt)),
            false => Some((block.into(), 0)),
        }
    }

    /// False if the vote turns out to be bad.
    fn check_vote(&mut self, voter: ReplicaId, ballot: &Ballot) -> bool {
        let unchecked = self.collector.votes.unchecked(voter);
        let Some(vote) = unchecked.filter(|vote| self.counts(voter, ballot, vote)) else {
            return true;
        };
        let is_good = self.scheme.verify_vote(voter, ballot, vote);
        self.collector
            .votes
            .mark(voter, if is_good { Check::Good } else { Check::Bad });
        self.tallies.bad_signatures += u64::from(!is_good);
        is_good
    }

    fn counts(&self, voter: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        !vote.is_empty() && self.scheme.is_asked(voter, &ballot.context)
    }

    fn count_votes(&mut self, block: BlockRef, now: Instant) {
        let Some((ballot, attempt)) = self.ballot(block) else {
            return;
        };
        let (committee, late_wait) = (self.settings.committee, self.settings.vote_wait);
        loop {
            let answers = || self.collector.votes.answers(block, attempt);
            let votes = || answers().filter(|(voter, vote)| self.counts(*voter, &ballot, vote));
            if votes().count() < committee.quorum() {
                if self.scheme.needs_context() && answers().count() >= committee.quorum() {
                    self.ask_others(&ballot, attempt, now);
                }
                return;
            }
            let mut votes: Vec<_> = votes().map(|(voter, vote)| (voter, vote.clone())).collect();
            if late_wait.is_zero() {
                votes.truncate(committee.quorum());
            } else if votes.len() < committee.size()
                && !self.collector.has_waited(block, late_wait, now)
            {
                return;
            }
            match self.combine(&ballot, &votes) {
                Ok(proof) => {
                    self.collector.last_success = Some((block, attempt));
                    return self.on_certificate(Certificate { block, proof }, now);
                }
                Err(Failure::Culprits) => {}
                Err(Failure::Unexplained) => return,
            }
        }
    }

    fn combine(&mut self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Result<Proof, Failure> {
        let quorum = self.settings.committee.quorum();
        if self.settings.verification == Verification::Combined {
            let proof = self.scheme.combine(ballot, votes);
            if let Some(proof) =
                proof.filter(|proof| self.scheme.verify_proof(ballot.block, proof, quorum))
            {
                return Ok(proof);
            }
        }
        match votes
            .iter()
            .filter(|(voter, _)| !self.check_vote(*voter, ballot))
            .count()
        {
            0 => self
                .scheme
                .combine(ballot, votes)
                .ok_or(Failure::Unexplained),
            _ => Err(Failure::Culprits),
        }
    }

    /// Begins another attempt, once those who were asked in this one have had their time.
    fn ask_others(&mut self, ballot: &Ballot, attempt: u8, now: Instant) {
        let (block, committee) = (ballot.block, self.settings.committee);
        let (Some(round), Some(next)) = (self.rounds.of(block), attempt.checked_add(1)) else {
            return;
        };
        let patience = LEAST_PATIENCE.max(now.saturating_duration_since(round.since));
        if !ballot.context.is_empty() && !self.collector.has_waited(block, patience, now) {
            return;
        }
        self.collector.waits = None;
        let signed = self
            .collector
            .votes
            .answers(block, attempt)
            .filter(|(_, vote)| !vote.is_empty());
        let signed: Vec<_> = signed.map(|(voter, _)| voter).collect();
        for voter in committee.members().filter(|voter| !signed.contains(voter)) {
            if self.scheme.is_asked(voter, &ballot.context) {
                self.collector.votes.strike(voter);
            }
        }
        if let Some(context) = self.context_from(block, attempt) {
            self.tallies.signing_retries += u64::from(!ballot.context.is_empty());
            self.broadcast(&Message::SignAgain {
                block,
                attempt: next,
                context: context.clone(),
            });
            self.sign_again(Ballot { block, context }, next, now);
        }
    }

    fn context_from(&mut self, block: BlockRef, attempt: u8) -> Option<Bytes> {
        let quorum = self.settings.committee.quorum();
        while self.scheme.needs_context() {
            match self
                .scheme
                .context(&self.collector.votes.best_offers(block, attempt, quorum)?)
            {
                Ok(context) => return Some(context),
                Err(culprit) => {
                    self.collector.votes.mark(culprit, Check::Bad);
                    self.tallies.bad_signatures += 1;
                }
            }
        }
        None
    }
}

/// Why votes made no certificate.
enum Failure {
    /// Some were bad, and no longer count.
    Culprits,
    /// Each is good, which no sound scheme allows.
    Unexplained,
}
