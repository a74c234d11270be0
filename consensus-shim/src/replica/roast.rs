//! Votes under a scheme that fixes a signing context first (FROST's signer set and commitments, or
//! the number of an ECDSA presignature), made robust much as in ROAST (Ruffing et al., 2022).
//!
//! The leader of the next view is the coordinator. Every replica answers each attempt with an offer
//! for the next. When a quorum has answered, but the chosen signers have not all signed, the
//! coordinator starts another attempt with other signers.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tracing::debug;

use super::{
    hotstuff::{Star, Voting, form_qc},
    state::{Checked, State, require},
};
use crate::{
    BlockRef, Committee, Message, QuorumCert, ReplicaId, SignAgain, View, Vote, signature::Ballot,
};

/// Signers get as long again as the view has taken so far, and at least this long.
const MIN_SIGNER_TIMEOUT: Duration = Duration::from_millis(5);

pub(super) struct Roast {
    /// For the current view, and for the next term's first if its leader is early.
    sessions: BTreeMap<View, Session>,
    /// By replica: in how many attempts it was chosen and did not sign.
    failures: Vec<u32>,
    /// The attempt that formed the last QC. Its offers are for the next proposal.
    last_success: Option<(BlockRef, u8)>,
}

#[derive(Clone)]
struct Session {
    ballot: Ballot,
    attempt: u8,
    proposed_at: Instant,
}

impl Roast {
    pub fn new(committee: &Committee) -> Self {
        Self {
            sessions: BTreeMap::new(),
            failures: vec![0; committee.size()],
            last_success: None,
        }
    }

    fn session(&self, block: BlockRef) -> Option<&Session> {
        let session = self.sessions.get(&block.view);
        session.filter(|session| session.ballot.block == block)
    }

    /// Asks for another attempt, once the signers of this one have had their time.
    fn retry(&mut self, state: &mut State, session: &Session, now: Instant) -> Option<SignAgain> {
        let Ballot { block, ref context } = session.ballot;
        let attempt = session.attempt.checked_add(1)?;
        // A new leader has no offers, so its proposal has no context and chooses nobody.
        let has_signers = !context.is_empty();
        let timeout = MIN_SIGNER_TIMEOUT.max(now.saturating_duration_since(session.proposed_at));
        if has_signers && !state.votes.has_waited(block, timeout, now) {
            return None;
        }
        state.votes.wait = None;
        let scheme = &*state.scheme;
        let shares = state.votes.shares(scheme, &session.ballot, session.attempt);
        let signed: Vec<_> = shares.map(|(signer, _)| signer).collect();
        for (signer, failures) in state.committee.members().zip(&mut self.failures) {
            if !signed.contains(&signer) && scheme.is_asked(signer, context) {
                debug!(view = block.view.0, %signer, "a chosen signer did not sign");
                *failures = failures.saturating_add(1);
            }
        }
        let request = SignAgain {
            block,
            attempt,
            context: self.choose_signers(state, block, session.attempt)?,
        };
        debug!(view = block.view.0, attempt, "started a signing attempt");
        state.tallies.signing_retries += u64::from(has_signers);
        state.broadcast(&Message::SignAgain(request.clone()));
        Some(request)
    }

    /// The context for a quorum that has answered `attempt`: the most reliable, then the fastest.
    fn choose_signers(&self, state: &mut State, block: BlockRef, attempt: u8) -> Option<Bytes> {
        loop {
            let mut answers: Vec<_> = state.votes.answers(block, attempt).collect();
            answers.sort_by_key(|(id, answer)| (self.failures[id.index()], answer.arrival));
            let chosen = answers.get(..state.committee.quorum())?.iter();
            let mut offers = Vec::from_iter(chosen.map(|(id, it)| (*id, it.vote.offer.clone())));
            offers.sort();
            match state.scheme.context(&offers) {
                Ok(context) => return Some(context),
                Err(bad_voter) => state.votes.discard(bad_voter, &mut state.tallies),
            }
        }
    }

    /// A replica that has yet to vote for the block will do so in this attempt.
    fn sign_again(
        &mut self,
        state: &mut State,
        request: SignAgain,
        now: Instant,
    ) -> Option<QuorumCert> {
        let block = request.block;
        let session = self.sessions.get_mut(&block.view)?;
        if session.ballot.block != block || request.attempt <= session.attempt {
            return None;
        }
        session.ballot.context = request.context;
        session.attempt = request.attempt;
        let is_in_view = state.view() == block.view && !state.pacemaker.has_timed_out();
        if state.last_vote != block || !is_in_view {
            return None;
        }
        let vote = self.sign_vote(state, block);
        self.send_vote(state, vote, now)
    }
}

impl Voting for Roast {
    /// It is empty unless this replica formed the QC of `parent`, and so has fresh offers.
    fn signing_context(&mut self, state: &mut State, parent: BlockRef) -> Bytes {
        let context = match self.last_success.take() {
            Some((block, attempt)) if block == parent => self.choose_signers(state, block, attempt),
            _ => None,
        };
        context.unwrap_or_default()
    }

    fn disseminate(&mut self, state: &mut State, ballot: Ballot, proposal: &Bytes, now: Instant) {
        Star.disseminate(state, ballot.clone(), proposal, now);
        let session = Session {
            ballot,
            attempt: 0,
            proposed_at: now,
        };
        self.sessions.insert(session.ballot.block.view, session);
        self.sessions.retain(|view, _| *view >= state.view());
    }

    fn sign_vote(&self, state: &mut State, block: BlockRef) -> Vote {
        let session = self.session(block).expect("its proposal opened a session");
        Vote {
            block,
            attempt: session.attempt,
            signature: state.scheme.vote(&session.ballot),
            offer: state.scheme.offer(),
        }
    }

    fn ballot(&self, block: BlockRef, attempt: u8) -> Option<Ballot> {
        let session = self.session(block)?;
        (session.attempt == attempt).then(|| session.ballot.clone())
    }

    fn count_votes(
        &mut self,
        state: &mut State,
        block: BlockRef,
        now: Instant,
    ) -> Option<QuorumCert> {
        let session = self.session(block)?.clone();
        let attempt = session.attempt;
        if let Some(qc) = form_qc(state, &session.ballot, attempt, now) {
            self.last_success = Some((block, attempt));
            return Some(qc);
        }
        let quorum = state.committee.quorum();
        let shares = state.votes.shares(&*state.scheme, &session.ballot, attempt);
        if state.votes.answers(block, attempt).count() < quorum || shares.count() >= quorum {
            return None;
        }
        let request = self.retry(state, &session, now)?;
        self.sign_again(state, request, now)
    }

    fn on_receive_sign_again(
        &mut self,
        state: &mut State,
        from: ReplicaId,
        request: SignAgain,
        now: Instant,
    ) -> Checked<Option<QuorumCert>> {
        let coordinator = state.committee.leader(request.block.view.next());
        require(from == coordinator, "the sender is not the coordinator")?;
        Ok(self.sign_again(state, request, now))
    }
}
