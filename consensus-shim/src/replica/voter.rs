//! When a replica votes, and where its vote goes.

use std::time::Instant;

use super::{Handled, Replica, handover::Handover, require};
use crate::{Block, Message, ReplicaId, Vote, signature::Ballot};

impl Replica {
    /// Votes for the block of the current view, if there is one and that is allowed.
    pub(super) fn vote(&mut self, now: Instant) {
        let view = self.pacemaker.view();
        let block = self
            .tree
            .of_view(view)
            .filter(|_| view > self.voted.view && !self.pacemaker.has_given_up());
        let Some((block, round)) = block.zip(
            block
                .map(Block::reference)
                .and_then(|it| self.rounds.of(it)),
        ) else {
            return;
        };
        if !self.rules.may_vote(block, round.reported) {
            return self.ask_for_proof(view);
        }
        self.voted = block.reference();
        self.tallies.unlocks += u64::from(round.has_asked_for_proof);
        self.cast(&round.ballot.clone(), round.attempt, now);
    }

    pub(super) fn on_sign_again(
        &mut self,
        from: ReplicaId,
        ballot: Ballot,
        attempt: u8,
        now: Instant,
    ) -> Handled {
        require(
            self.scheme.needs_context()
                && from == self.settings.committee.leader(ballot.block.view.next()),
        )?;
        self.sign_again(ballot, attempt, now);
        Ok(())
    }

    /// One that has yet to vote will do so in this attempt.
    pub(super) fn sign_again(&mut self, ballot: Ballot, attempt: u8, now: Instant) {
        let block = ballot.block;
        let round = self.rounds.in_view(block.view);
        let Some(round) =
            round.filter(|round| round.ballot.block == block && round.attempt < attempt)
        else {
            return;
        };
        (round.ballot, round.attempt) = (ballot.clone(), attempt);
        if self.voted == block
            && self.pacemaker.view() == block.view
            && !self.pacemaker.has_given_up()
        {
            self.cast(&ballot, attempt, now);
        }
    }

    fn cast(&mut self, ballot: &Ballot, attempt: u8, now: Instant) {
        let (block, signature) = (ballot.block, self.scheme.vote(ballot));
        if self.settings.committee.tree(block.view).is_some() {
            let own = self.scheme.combine(ballot, &[(self.id, signature)]);
            return own
                .into_iter()
                .for_each(|proof| self.gather(block, proof, &[self.id], now));
        }
        let vote = Vote {
            block,
            attempt,
            signature,
            offer: self.scheme.offer(),
        };
        match self.settings.committee.leader(block.view.next()) {
            collector if collector == self.id => {
                let handled = self.on_vote(self.id, vote, now);
                self.count(handled);
            }
            collector => {
                if self.settings.committee.starts_term(block.view.next()) {
                    self.handover = Some(Handover::new(collector, vote.clone()));
                }
                self.send(collector, &Message::Vote(vote));
            }
        }
    }
}
