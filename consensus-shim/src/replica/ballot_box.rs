//! Each replica's latest vote, so that no flood takes more room than that.

use bytes::Bytes;

use crate::{BlockRef, Committee, ReplicaId, View, Vote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    Pending,
    Good,
    Bad,
}

#[derive(Debug)]
struct Slot {
    vote: Vote,
    check: Check,
    /// Counts the votes of all replicas.
    arrival: u64,
}

#[derive(Debug, Default)]
struct Voter {
    latest: Option<Slot>,
    /// How often it was asked for its signature, and has let an attempt fail.
    strikes: u32,
    has_sent_bad_vote: bool,
}

#[derive(Debug)]
pub(super) struct BallotBox {
    voters: Vec<Voter>,
    arrivals: u64,
}

impl BallotBox {
    pub fn new(committee: &Committee) -> Self {
        Self {
            voters: committee.members().map(|_| Voter::default()).collect(),
            arrivals: 0,
        }
    }

    /// Whether it is later than the replica's last, and so was kept.
    pub fn insert(&mut self, from: ReplicaId, vote: Vote, check: Check) -> bool {
        let (latest, turn) = (&mut self.voters[from.index()].latest, |it: &Vote| {
            (it.block.view, it.attempt)
        });
        let is_news = latest
            .as_ref()
            .is_none_or(|last| turn(&last.vote) < turn(&vote));
        if is_news {
            self.arrivals += 1;
            *latest = Some(Slot {
                vote,
                check,
                arrival: self.arrivals,
            });
        }
        is_news
    }

    /// Whether `vote` is the replica's latest.
    pub fn has(&self, from: ReplicaId, vote: &Vote) -> bool {
        let latest = self.voters[from.index()].latest.as_ref();
        latest.is_some_and(|slot| slot.vote == *vote)
    }

    /// Those that are not known to be bad, in rising order of the voters.
    fn slots(&self, block: BlockRef) -> impl Iterator<Item = (ReplicaId, &Slot)> {
        let all = self.voters.iter().zip(0..);
        let all = all.filter_map(|(voter, id)| Some((ReplicaId(id), voter.latest.as_ref()?)));
        all.filter(move |(_, slot)| slot.vote.block == block && slot.check != Check::Bad)
    }

    /// Who has answered an attempt, with their signatures. Some may be empty.
    pub fn answers(
        &self,
        block: BlockRef,
        attempt: u8,
    ) -> impl Iterator<Item = (ReplicaId, &Bytes)> {
        let slots = self
            .slots(block)
            .filter(move |(_, slot)| slot.vote.attempt == attempt);
        slots.map(|(id, slot)| (id, &slot.vote.signature))
    }

    /// The signature in the replica's latest vote, if that has not been checked.
    pub fn unchecked(&self, voter: ReplicaId) -> Option<&Bytes> {
        let slot = self.voters[voter.index()].latest.as_ref()?;
        (slot.check == Check::Pending).then_some(&slot.vote.signature)
    }

    pub fn mark(&mut self, voter: ReplicaId, check: Check) {
        if check == Check::Bad {
            self.blame(voter);
        }
        if let Some(slot) = &mut self.voters[voter.index()].latest {
            slot.check = check;
        }
    }

    pub fn blame(&mut self, voter: ReplicaId) {
        self.voters[voter.index()].has_sent_bad_vote = true;
    }

    pub fn strike(&mut self, voter: ReplicaId) {
        let strikes = &mut self.voters[voter.index()].strikes;
        *strikes = strikes.saturating_add(1);
    }

    /// The offers of `count` who have answered an attempt, in rising order: of the most reliable,
    /// and among equals of the first.
    pub fn best_offers(
        &self,
        block: BlockRef,
        attempt: u8,
        count: usize,
    ) -> Option<Vec<(ReplicaId, Bytes)>> {
        let mut slots: Vec<_> = self
            .slots(block)
            .filter(|(_, slot)| slot.vote.attempt == attempt)
            .collect();
        slots.sort_by_key(|(id, slot)| (self.voters[id.index()].strikes, slot.arrival));
        let mut offers: Vec<_> = slots
            .get(..count)?
            .iter()
            .map(|(id, slot)| (*id, slot.vote.offer.clone()))
            .collect();
        offers.sort();
        Some(offers)
    }

    pub fn is_culprit(&self, voter: ReplicaId) -> bool {
        self.voters[voter.index()].has_sent_bad_vote
    }

    /// Whether the replica has sent a vote in `view` or later, good or bad.
    pub fn has_voted(&self, voter: ReplicaId, view: View) -> bool {
        let latest = self.voters[voter.index()].latest.as_ref();
        latest.is_some_and(|slot| slot.vote.block.view >= view)
    }
}
