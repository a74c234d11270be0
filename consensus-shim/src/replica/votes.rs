//! The votes that a leader collects. It keeps only each replica's latest, which bounds a flood.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tracing::debug;

use super::{latest::Latest, status::Tallies};
use crate::{
    BlockRef, Committee, ReplicaId, View, Vote,
    signature::{Ballot, Scheme},
};

pub(super) struct Received {
    pub vote: Vote,
    /// Its place in the order of arrival.
    pub arrival: u64,
    /// `None` until it is verified.
    is_valid: Option<bool>,
}

impl Received {
    /// A replica that the context does not choose answers without a signature.
    fn share(&self, scheme: &dyn Scheme, voter: ReplicaId, ballot: &Ballot) -> Option<&Bytes> {
        let share = &self.vote.signature;
        (!share.is_empty() && scheme.is_asked(voter, &ballot.context)).then_some(share)
    }
}

pub(super) struct Votes {
    /// Keyed by view, then by attempt.
    latest: Latest<Received, (View, u8)>,
    arrivals: u64,
    /// The replicas that have ever sent an invalid vote.
    pub bad_voters: BTreeSet<ReplicaId>,
    /// The block whose missing votes the leader waits for, and until when.
    pub wait: Option<(BlockRef, Instant)>,
}

impl Votes {
    pub fn new(committee: &Committee) -> Self {
        Self {
            latest: Latest::new(committee),
            arrivals: 0,
            bad_voters: BTreeSet::new(),
            wait: None,
        }
    }

    pub fn contains(&self, voter: ReplicaId, vote: &Vote) -> bool {
        let mut latest = self.latest.iter();
        latest.any(|(id, _, received)| id == voter && received.vote == *vote)
    }

    /// Whether `voter` has sent a vote in `view` or later, valid or not.
    pub fn has_voted(&self, voter: ReplicaId, view: View) -> bool {
        !self.latest.is_newer(voter, (view, 0))
    }

    /// Keeps `vote` if it is newer than the voter's last. Returns whether it did.
    pub fn insert(&mut self, voter: ReplicaId, vote: Vote, is_own: bool) -> bool {
        self.arrivals += 1;
        let key = (vote.block.view, vote.attempt);
        let received = Received {
            vote,
            arrival: self.arrivals,
            is_valid: is_own.then_some(true),
        };
        self.latest.record(voter, key, received)
    }

    /// The votes of an attempt that are not known to be invalid, in rising order of the voters.
    pub fn answers(
        &self,
        block: BlockRef,
        attempt: u8,
    ) -> impl Iterator<Item = (ReplicaId, &Received)> {
        self.latest.iter().filter_map(move |(voter, _, latest)| {
            let counts = latest.vote.block == block && latest.vote.attempt == attempt;
            (counts && latest.is_valid != Some(false)).then_some((voter, latest))
        })
    }

    /// The partial signatures in those answers.
    pub fn shares(
        &self,
        scheme: &dyn Scheme,
        ballot: &Ballot,
        attempt: u8,
    ) -> impl Iterator<Item = (ReplicaId, &Bytes)> {
        let answers = self.answers(ballot.block, attempt);
        answers.filter_map(|(voter, answer)| Some((voter, answer.share(scheme, voter, ballot)?)))
    }

    /// Verifies the latest vote of `voter`, at most once. Returns false if it proves invalid.
    pub fn verify(
        &mut self,
        scheme: &dyn Scheme,
        voter: ReplicaId,
        ballot: &Ballot,
        tallies: &mut Tallies,
    ) -> bool {
        let Some(latest @ Received { is_valid: None, .. }) = self.latest.get_mut(voter) else {
            return true;
        };
        if let Some(share) = latest.share(scheme, voter, ballot) {
            if !scheme.verify_vote(voter, ballot, share) {
                self.discard(voter, tallies);
                return false;
            }
            latest.is_valid = Some(true);
        }
        true
    }

    pub fn discard(&mut self, voter: ReplicaId, tallies: &mut Tallies) {
        debug!(%voter, "discarded an invalid vote");
        self.bad_voters.insert(voter);
        tallies.bad_signatures += 1;
        if let Some(latest) = self.latest.get_mut(voter) {
            latest.is_valid = Some(false);
        }
    }

    /// Whether `time` has passed since the first call for `block`.
    pub fn has_waited(&mut self, block: BlockRef, time: Duration, now: Instant) -> bool {
        self.wait.take_if(|(awaited, _)| *awaited != block);
        let (_, deadline) = self.wait.get_or_insert((block, now + time));
        *deadline <= now
    }

    /// The block whose wait is over, unless it is from before the `current` view.
    pub fn expired_wait(&mut self, current: View, now: Instant) -> Option<BlockRef> {
        self.wait.take_if(|(block, _)| block.view < current);
        let (block, deadline) = self.wait?;
        (deadline <= now).then_some(block)
    }
}
