//! Whom to blame when the last view of a term gets no certificate.
//!
//! Its votes go to the next leader, the successor. If that one has crashed, giving up on its first
//! view at once spares a second timeout. But the old leader may instead have shown its block to
//! too few. So a voter repeats its vote halfway through the view, and a live successor answers.

use std::time::Instant;

use super::Replica;
use crate::{Message, ReplicaId, Vote};

#[derive(Debug)]
pub(super) struct Handover {
    successor: ReplicaId,
    vote: Vote,
    probe: Probe,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Probe {
    Unsent,
    SentAt(Instant),
    Answered,
}

impl Handover {
    pub fn new(successor: ReplicaId, vote: Vote) -> Self {
        Self {
            successor,
            vote,
            probe: Probe::Unsent,
        }
    }

    pub fn on_message(&mut self, from: ReplicaId) {
        if from == self.successor && self.probe != Probe::Unsent {
            self.probe = Probe::Answered;
        }
    }
}

impl Replica {
    /// `None` unless this replica has voted in its view, and that is the last of a term.
    fn probe(&self) -> Option<Probe> {
        let handover = self.handover.as_ref()?;
        (handover.vote.block.view == self.pacemaker.view()).then_some(handover.probe)
    }

    pub(super) fn probe_deadline(&self) -> Option<Instant> {
        if self.probe() != Some(Probe::Unsent) {
            return None;
        }
        self.pacemaker.halfway()
    }

    pub(super) fn probe_successor(&mut self, now: Instant) {
        if self.probe_deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        if let Some(handover) = &mut self.handover {
            handover.probe = Probe::SentAt(now);
            let successor = handover.successor;
            let vote = Message::Vote(handover.vote.clone());
            self.send(successor, &vote);
        }
    }

    /// Not if the block came so late that the successor has had no time to answer.
    pub(super) fn is_successor_silent(&self, now: Instant) -> bool {
        let patience = self.pacemaker.timeout() / 4;
        matches!(self.probe(), Some(Probe::SentAt(sent)) if sent + patience <= now)
    }
}
